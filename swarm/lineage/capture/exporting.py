"""Sends spans to an OpenTelemetry collector, under the GenAI conventions. A run's id is its trace id."""

import json
import os
from typing import TYPE_CHECKING, Any

from swarm.lineage.capture.spans import Span

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor

_OPERATIONS = {"step": "invoke_agent", "model": "chat", "tool": "execute_tool", "mcp": "execute_tool"}
_ROLES = {"human": "user", "ai": "assistant"}


class Exporter:
    def __init__(self, processor: SpanProcessor) -> None:
        from opentelemetry.sdk.resources import Resource

        self._processor = processor
        self._resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "roach-swarm")})
        self._with_content = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() == "true"

    @classmethod
    def if_configured(cls) -> Exporter | None:
        if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
            return None
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        return cls(BatchSpanProcessor(OTLPSpanExporter()))

    def close(self) -> None:
        self._processor.shutdown()

    def export(self, span: Span) -> None:
        from opentelemetry.sdk.trace import ReadableSpan
        from opentelemetry.sdk.util.instrumentation import InstrumentationScope
        from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

        def context(span_id: str) -> SpanContext:
            return SpanContext(span.recorder.run_id.int, int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

        own, parent = _ids(span)
        operation = _OPERATIONS.get(span.kind)
        has_failed = span.status in ("error", "refused")
        self._processor.on_end(
            ReadableSpan(
                f"{operation or span.kind} {span.name}",
                context(own),
                context(parent) if parent else None,
                self._resource,
                self._attributes(span, operation) | ({"error.type": span.status} if has_failed else {}),
                kind=SpanKind.CLIENT if span.kind in ("model", "mcp", "http", "sql") else SpanKind.INTERNAL,
                status=Status(StatusCode.ERROR, span.details.get("error")) if has_failed else Status(),
                start_time=int(span.started * 1e9),
                end_time=int(span.started * 1e9 + span.ms * 1e6),
                instrumentation_scope=InstrumentationScope("roach-swarm"),
            )
        )

    def _attributes(self, span: Span, operation: str | None) -> dict[str, Any]:
        details = span.details
        attributes: dict[str, Any] = {
            "swarm.run_id": str(span.recorder.run_id),
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name": span.step.agent if span.step else None,
            "gen_ai.conversation.id": details.get("thread_id"),
        }
        content: dict[str, Any] = {}
        if span.kind == "model":
            attributes |= {
                "gen_ai.provider.name": details["provider"],
                "gen_ai.request.model": span.name,
                "gen_ai.usage.input_tokens": details.get("tokens_in"),
                "gen_ai.usage.output_tokens": details.get("tokens_out"),
                "swarm.cost": details.get("cost"),
            }
            content = {f"gen_ai.{side}.messages": _messages(span.payloads.get(side)) for side in ("input", "output")}
        elif operation == "execute_tool":
            attributes["gen_ai.tool.name"] = span.name
            content = {
                "gen_ai.tool.call.arguments": span.payloads.get("input"),
                "gen_ai.tool.call.result": span.payloads.get("output"),
            }
        attributes |= {name: json.dumps(value) for name, value in content.items() if self._with_content}
        return {name: value for name, value in attributes.items() if value is not None}


def _ids(span: Span) -> tuple[str, str | None]:
    """A span's own, and its parent's."""
    if span.step is None:
        return span.id, None
    if span.kind != "step":
        return span.id, span.parent or span.step.span_id
    return span.step.span_id, span.parent or (
        span.step.outer.span_id if span.step.outer else span.recorder.root_span_id
    )


def _messages(payload: Any) -> list[Any]:
    turns = [
        turn if isinstance(turn, dict) else {"content": turn}
        for turn in (payload if isinstance(payload, list) else [payload])
    ]
    return [
        {
            "role": _ROLES.get(role := turn.get("role", "assistant"), role),
            "parts": [{"type": "text", "content": turn.get("content", turn)}],
        }
        for turn in turns
    ]
