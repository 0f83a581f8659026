# A build on Kubernetes, for the KubeRay operator: a small head, and workers that may be pre-empted.
#
#   docker build -f pipelines/Dockerfile -t YOUR_REGISTRY/tegva .      then push it, and name it below
#   kubectl create secret generic tegva-s3 --from-env-file=s3.env      the AWS_ variables, one on each line
#   kubectl apply -f pipelines/kuberay_job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tegva-build
spec:
  entrypoint: tegva build s3://YOUR_BUCKET/stress-100k --recipe /opt/tegva/pipelines/recipes/large.toml --ray auto
  # After a failed job, a new cluster runs the same command, which resumes. But if the head is unreachable for 300 s,
  # KubeRay fails the job whatever this says. Then delete the RayJob and apply this file again.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"  # as in the image
    authOptions:
      mode: token  # Ray does not start without one. KubeRay makes it, and gives it to every pod and to the submitter
    enableInTreeAutoscaling: true  # otherwise the job waits until all its workers are up
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head only drives; keep it off pre-emptible nodes
      template:
        spec:
          containers:
            - name: head
              image: YOUR_REGISTRY/tegva
              envFrom:
                - secretRef:
                    name: tegva-s3
              resources:
                requests: { cpu: "2", memory: 8Gi }
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: simulators
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_REGISTRY/tegva
                envFrom:
                  - secretRef:
                      name: tegva-s3
                resources:
                  requests: { cpu: "8", memory: 16Gi }
                  limits: { cpu: "8", memory: 16Gi }
