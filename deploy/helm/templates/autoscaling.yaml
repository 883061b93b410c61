{{- $me := list . "worker" }}
{{- $worker := .Values.worker }}
{{- $scaling := $worker.autoscaling }}
{{- if and (ne $scaling.mode "none") (gt (int $worker.replicas) (int $scaling.maxReplicas)) }}
{{- fail "Raise worker.autoscaling.maxReplicas to at least worker.replicas." }}
{{- end }}
{{- /* Each worker that goes hands its runs to the others, so they go one at a time. */}}
{{- $behavior := "{scaleDown: {stabilizationWindowSeconds: 300, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}" }}
{{- if eq $scaling.mode "cpu" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "swarm.metadata" $me | nindent 2 }}
  annotations:
    # On a change to keda, Helm adds the ScaledObject before it deletes this, and KEDA's webhook would refuse that.
    validations.keda.sh/hpa-ownership: "false"
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "swarm.name" $me }}}
  minReplicas: {{ $worker.replicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  behavior: {{ $behavior }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}}
{{- else if eq $scaling.mode "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "swarm.metadata" $me | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "swarm.name" $me }}}
  minReplicaCount: {{ $worker.replicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{ $behavior }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "KEDA needs worker.autoscaling.prometheusUrl." $scaling.prometheusUrl | quote }}
        # Running ones count too, or a full fleet that has just emptied the queue would shrink.
        query: >-
          sum(max by (tenant, graph) (swarm_queue_depth{ {{- include "swarm.series" . -}} }))
          + (sum(max by (tenant, graph) (swarm_runs{ {{- include "swarm.series" . }},status='running'})) or vector(0))
        threshold: {{ div (mul $worker.slots $scaling.slotsPercent) 100 | max 1 | quote }}
        ignoreNullValues: "false"  # missing figures are not an empty queue
{{- end }}
