{{- $api := "admissionregistration.k8s.io/v1" }}
{{- if not (.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" $api)) }}
{{- $api = "admissionregistration.k8s.io/v1beta1" }}
{{- end }}
{{- $name := printf "%s.%s.stepscope" .Release.Name .Release.Namespace }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  # A job must start even if it cannot be tracked.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: is-labelled
      expression: >-
        {{ toJson .Values.labels }}.exists(key, object.metadata.?labels[?key].orValue("") == "true")
    - name: is-not-tracked-yet
      expression: '!object.spec.?volumes.orValue([]).exists(v, v.name == "stepscope-sdk")'
  variables:
    # Sidecars are left alone. The job's container is the first, unless an annotation names it.
    - name: index
      expression: >-
        object.spec.containers.map(c, c.name).indexOf(
          object.metadata.?annotations[?"stepscope/container"].orValue(object.spec.containers[0].name))
    - name: container
      expression: object.spec.containers[variables.index]
    - name: path
      expression: '"/spec/containers/" + string(variables.index)'
    # The first of these labels that the pod has gives the run's name.
    - name: owner
      expression: >-
        ["stepscope/run", "jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/name",
         "ray.io/cluster", "batch.kubernetes.io/job-name"].filter(key, key in object.metadata.labels)
    - name: isLeaderWorkerSet
      expression: '"leaderworkerset.sigs.k8s.io/name" in object.metadata.labels'
    # The kubelet reads these, and so sees the labels that a controller's webhook adds later.
    - name: fields
      expression: >-
        [["STEPSCOPE_GROUP", "metadata.labels['stepscope/group']"]] +
        (variables.isLeaderWorkerSet
          ? [["STEPSCOPE_REPLICA", "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']"],
             ["STEPSCOPE_POD_INDEX", "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']"],
             ["STEPSCOPE_POD_COUNT", "metadata.annotations['leaderworkerset.sigs.k8s.io/size']"]]
          : [["STEPSCOPE_JOB_INDEX", "metadata.labels['jobset.sigs.k8s.io/job-global-index']"],
             ["STEPSCOPE_JOB_COUNT", "metadata.labels['jobset.sigs.k8s.io/global-replicas']"],
             ["STEPSCOPE_POD_COUNT", "metadata.annotations['stepscope/pods']"]])
    - name: values
      expression: >-
        [["STEPSCOPE_ROOT", {{ include "stepscope.root" . | toJson }} + "/" + request.namespace]] +
        (variables.owner.size() == 0 ? [] : [["STEPSCOPE_NAME",
          object.metadata.labels[variables.owner[0]] +
          (variables.isLeaderWorkerSet ? "-$(STEPSCOPE_REPLICA)" : "")]])
    - name: given
      expression: variables.container.?env.orValue([]).map(each, each.name)
  mutations:
    # A patch cannot append to a list that is absent.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          ((has(object.spec.volumes) ? [] : ["/spec/volumes"]) +
           (has(object.spec.initContainers) ? [] : ["/spec/initContainers"]) +
           (has(variables.container.env) ? [] : [variables.path + "/env"]) +
           (has(variables.container.volumeMounts) ? [] : [variables.path + "/volumeMounts"])
          ).map(path, JSONPatch{op: "add", path: path, value: []}) +
          variables.fields.filter(each, !(each[0] in variables.given)).map(each, JSONPatch{
            op: "add", path: variables.path + "/env/-",
            value: {"name": dyn(each[0]), "valueFrom": dyn({"fieldRef": {"fieldPath": each[1]}})}}) +
          variables.values.filter(each, !(each[0] in variables.given)).map(each, JSONPatch{
            op: "add", path: variables.path + "/env/-", value: {"name": each[0], "value": each[1]}}) +
          [
            {{- if .Values.claim }}
            JSONPatch{op: "add", path: "/spec/volumes/-", value: {"name": dyn("stepscope-runs"),
              "persistentVolumeClaim": dyn({"claimName": {{ toJson .Values.claim }}})}},
            JSONPatch{op: "add", path: variables.path + "/volumeMounts/-",
              value: {"name": "stepscope-runs", "mountPath": "/stepscope-runs"}},
            {{- end }}
            JSONPatch{op: "add", path: "/spec/volumes/-",
              value: {"name": dyn("stepscope-sdk"), "emptyDir": dyn({})}},
            JSONPatch{op: "add", path: variables.path + "/volumeMounts/-",
              value: {"name": "stepscope-sdk", "mountPath": "/stepscope-sdk"}},
            JSONPatch{op: "add", path: "/spec/initContainers/-", value: {
              "name": dyn("stepscope-sdk"),
              "image": dyn({{ include "stepscope.image" . | toJson }}),
              "command": dyn(["cp", "-R", "/sdk/stepscope", "/stepscope-sdk/"]),
              "volumeMounts": dyn([{"name": "stepscope-sdk", "mountPath": "/stepscope-sdk"}]),
              "resources": dyn({"limits": {"cpu": "500m", "memory": "64Mi"}}),
              "securityContext": dyn({
                "runAsNonRoot": dyn(true), "runAsUser": dyn(65532),
                "allowPrivilegeEscalation": dyn(false), "capabilities": dyn({"drop": ["ALL"]}),
                "seccompProfile": dyn({"type": "RuntimeDefault"})})}}
          ] +
          (variables.container.?command.orValue([]).size() == 0 ? [] : [JSONPatch{
            op: "replace", path: variables.path + "/command",
            value: ["/bin/sh", "/stepscope-sdk/stepscope/track/start.sh"] + variables.container.command}])
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
