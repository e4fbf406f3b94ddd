# Needs the image from the Dockerfile, a claim named mspp-data that holds points.zarr, and:
#   kubectl create configmap mspp-configs --from-file=configs/nightly.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mspp-nightly
spec:
  schedule: "30 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2  # A retry resumes from the state.
      podFailurePolicy:
        rules:
          - action: FailJob  # Bad input, or a run already under way.
            onExitCodes: {containerName: mspp, operator: In, values: [2, 75]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            # Otherwise each mount touches every file, and the job reads them all to compare them.
            fsGroupChangePolicy: OnRootMismatch
          containers:
            - name: mspp
              image: registry.example.com/mspp-dask:0.3.0
              command: [mspp, run, /data/configs/nightly.yaml]
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: configs, mountPath: /data/configs}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: mspp-data}
            - name: configs
              configMap: {name: mspp-configs}
            - name: scratch
              emptyDir: {}
