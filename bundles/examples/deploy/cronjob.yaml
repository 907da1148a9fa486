# Mirrors images every night, as three shards that run at once. Before applying it, make what it mounts:
#
#   kubectl create configmap stowage-documents --from-file=versions.yaml --from-file=stowage.toml
#   kubectl create secret docker-registry stowage-registries --from-file=.dockerconfigjson=config.json
#   kubectl create secret generic stowage-apt-key --from-file=apt-key.asc    # only for packages
#
# Then set the image, which the Containerfile builds, and STOWAGE_REGISTRY.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stowage-cache
spec:
  # The shards share it, and may run on different nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: stowage-mirror
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      completionMode: Indexed
      # This must be the N of --shard I/N below, or some repositories are never mirrored.
      completions: 3
      parallelism: 3
      backoffLimitPerIndex: 2
      activeDeadlineSeconds: 21600
      podFailurePolicy:
        rules:
          # Bad usage or a bad document, which a retry cannot mend.
          - action: FailJob
            onExitCodes: {containerName: mirror, operator: In, values: [2]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A Service named stowage would otherwise add STOWAGE_ variables.
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: mirror
              image: registry.site.example/stowage:0.1.0
              args:
                - mirror
                - /documents/versions.yaml
                - --only=images
                - --shard=$(JOB_COMPLETION_INDEX)/3
                - --json
              env:
                - {name: STOWAGE_REGISTRY, value: registry.site.example/mirror}
                - {name: STOWAGE_CACHE, value: /cache}
                - {name: STOWAGE_APT_KEY, value: /secrets/apt/apt-key.asc}
                - {name: DOCKER_CONFIG, value: /secrets/registries}
              resources:
                requests: {cpu: 500m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: cache, mountPath: /cache}
                - {name: documents, mountPath: /documents, readOnly: true}
                - {name: registries, mountPath: /secrets/registries, readOnly: true}
                - {name: apt-key, mountPath: /secrets/apt, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: cache
              persistentVolumeClaim: {claimName: stowage-cache}
            - name: documents
              configMap: {name: stowage-documents}
            - name: registries
              secret:
                secretName: stowage-registries
                defaultMode: 0440
                items: [{key: .dockerconfigjson, path: config.json}]
            # Shards carry images alone and never read it. A job that takes packages, with --into in place of
            # --only and --shard, must sign with the same key every night.
            - name: apt-key
              secret: {secretName: stowage-apt-key, defaultMode: 0440, optional: true}
            - name: scratch
              emptyDir: {}
