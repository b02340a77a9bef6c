# Scales the Deployment "resizer", a pull worker for the capability "resize", between 0 and 20 instances.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: resizer}
spec:
  scaleTargetRef: {name: resizer}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: postgresql
      authenticationRef: {name: sluice-reader}
      metadata:
        targetQueryValue: "10" # The attempts that one instance runs at once.
        # Jobs that run, or that an instance could start. Counting stops at what 20 instances can take.
        query: |
          select count(*) from (
              select from sluice.jobs
              where capability = 'resize' and final_state is null
                and (state <> 'queued' or next_at <= now())
                and coalesce(cause, 'none') in ('none', 'unserved', 'interrupted')
              limit 200) wanted
---
# The URL of a role with the profile "reader". Spare it the query's compiling: alter role keda set jit = off.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: sluice-reader}
spec:
  secretTargetRef: [{parameter: connection, name: sluice-reader, key: url}]
