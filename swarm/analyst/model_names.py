"""`SWARM_MODEL` is an Ollama tag, `hf:ORG/REPO`, or LangChain's `provider:model`."""

DEFAULT = "qwen2.5-coder:7b"
STAND_BY = "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct"

# An Ollama tag has a colon too, so providers are known by name.
_PROVIDERS = {
    "anthropic", "azure_ai", "azure_openai", "bedrock", "bedrock_converse", "cohere", "deepseek", "fireworks",
    "google_anthropic_vertex", "google_genai", "google_vertexai", "groq", "huggingface", "ibm", "mistralai",
    "nvidia", "openai", "openrouter", "perplexity", "together", "upstage", "xai",
}  # fmt: skip


def ollama_tag(model: str) -> str | None:
    """The model's name in Ollama, or None for another provider's."""
    prefix, _, rest = model.partition(":")
    if prefix == "hf":
        return f"{rest.lower()}:q8_0"
    if prefix == "ollama":
        return rest
    return None if rest and prefix in _PROVIDERS else model
