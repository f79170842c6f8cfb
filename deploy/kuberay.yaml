# A RayCluster whose workers scale from zero. It needs KubeRay 1.6 or later, and the images of
# deploy/Dockerfile in a registry that the cluster can pull from.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evotune-runs
spec:
  # Name a storageClassName if the default class cannot be mounted on several nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: evotune
spec:
  rayVersion: "2.61.0"
  # The operator makes a token, and keeps it in a Secret with the cluster's name.
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      # Drivers run here, and trials on the workers.
      num-cpus: "0"
    template:
      metadata:
        annotations:
          # Evicting the head would interrupt every run.
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        securityContext: &user
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: ray-head
            image: evotune:cpu
            securityContext: *unprivileged
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
            volumeMounts: &mounts
              - name: runs
                mountPath: /runs
        volumes: &volumes
          - name: runs
            persistentVolumeClaim:
              claimName: evotune-runs
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: ray-worker
              image: evotune:cpu
              securityContext: *unprivileged
              resources:
                limits: {cpu: "4", memory: 8Gi}
              volumeMounts: *mounts
          volumes: *volumes
    # Without GPU nodes, remove this group: forecasting runs would wait for it.
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
          containers:
            - name: ray-worker
              image: evotune:gpu
              securityContext: *unprivileged
              resources:
                limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
              volumeMounts: *mounts
          volumes: *volumes
---
# From outside the cluster, only the namespace `monitoring` gets in, and only to the metrics.
# `kubectl port-forward` does not pass through this policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evotune
spec:
  podSelector: &nodes
    matchLabels:
      ray.io/cluster: evotune
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *nodes
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 8080
