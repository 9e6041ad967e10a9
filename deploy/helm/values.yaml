# The image that you built from deploy/Dockerfile. It is required.
image: ""

# Where runs go. Give one of these two. Each namespace's runs get a folder of their own.
# A bucket, such as gs://bucket/runs.
root: ""
# The name of a PersistentVolumeClaim, which must be in every namespace that has labelled pods.
claim: ""

# A pod is tracked if it has one of these labels, with the value "true".
labels:
  - stepscope/track

viewer:
  enabled: false
  # A Secret with the key `token`. Without one, the chart makes a token and keeps it over upgrades.
  secret: ""
  # The account must be allowed to read the bucket, and to write to it for the capture button.
  serviceAccount: default
  # Add the fsGroup that may write to the claim, for the capture button.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  env: []
  memoryGiB: 8
