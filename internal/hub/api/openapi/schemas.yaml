# What "kubectl explain" shows. A test holds these schemas to the Go types.
# Every list is atomic: a server-side apply replaces it whole, and it has one owner.

shared:
- &apiVersion {type: string, description: The group and version of this kind.}
- &kind {type: string, description: The name of this kind.}
- &strings {type: array, items: {type: string}}
- &time {type: string, format: date-time}
- &unkept The hub does not keep this.
- &metadata
  type: object
  description: Kubernetes' standard metadata.
  properties:
    name: {type: string, description: "Unique among clusters, among sets, or among the bundles of a cluster."}
    generateName: {type: string, description: A prefix from which a create makes up a name.}
    namespace: {type: string, description: The cluster that a bundle is for.}
    labels:
      type: object
      additionalProperties: {type: string}
      description: For selectors. A bundle's labels reach its cluster with its next version.
    annotations:
      type: object
      additionalProperties: {type: string}
      description: Free text. It stays at the hub.
    uid: {type: string, description: Tells one use of a name from the next. A write that gives it must match.}
    resourceVersion: {type: string, description: A sequence number in the hub's log. A write that gives it must match.}
    generation: {type: integer, format: int64, description: A bundle's version. It rises when the spec changes or the bundle is deleted.}
    creationTimestamp: {<<: *time, description: When the object was created.}
    deletionTimestamp: {<<: *time, description: When its delete began. The object stays until the agent has confirmed that.}
    managedFields:
      type: array
      description: Who has set which field, for server-side apply.
      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    deletionGracePeriodSeconds: {type: integer, format: int64, description: *unkept}
    finalizers: {<<: *strings, description: *unkept}
    ownerReferences:
      type: array
      description: *unkept
      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    selfLink: {type: string, description: *unkept}
- &conditions
  type: array
  items:
    type: object
    properties:
      type: {type: string, description: What the condition is about.}
      status: {type: string, enum: ["True", "False", Unknown], description: Whether it holds.}
      reason: {type: string, description: "Why, in one word."}
      message: {type: string, description: "Why, for people."}
      observedGeneration: {type: integer, format: int64, description: The version of the bundle that it is about.}
      lastTransitionTime: {<<: *time, description: When its status last changed.}
- &identifier
  group: {type: string, description: The object's API group. It is empty for the core group.}
  resource: {type: string, description: "The plural of its kind, in lower case, such as deployments."}
  namespace: {type: string, description: Its namespace. Empty means default or none.}
  name: {type: string, description: Its name.}
- &values
  type: object
  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
- &amount {x-kubernetes-int-or-string: true}
- &selector
  type: object
  x-kubernetes-map-type: atomic
  properties:
    matchLabels: {type: object, additionalProperties: {type: string}, description: Labels that a cluster must have.}
    matchExpressions:
      type: array
      description: Further requirements, all of which must hold.
      items:
        type: object
        required: [key, operator]
        properties:
          key: {type: string, description: The label.}
          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist], description: What must be true of it.}
          values: {<<: *strings, description: The values of In and NotIn.}
- &gates
  maxConcurrency: {<<: *amount, description: "How many clusters of a stage may be updating at once, or a percentage of those that are connected. Default: all."}
  maxFailures: {<<: *amount, description: "How many may fail before the rollout halts, or a percentage of those that are connected. Default: 0."}
  soak: {type: string, description: "How long a stage must stay healthy before the next begins, such as 30m. Default: 0s."}
  progressDeadline: {type: string, description: "How long a connected cluster may take to become healthy. Default: 10m."}
- &counts
  type: object
  description: The clusters, each under one state.
  properties:
    total: {type: integer, description: All of them.}
    pending: {type: integer, description: Those that wait for their turn.}
    updating: {type: integer, description: "Those that have been given the revision, and are not healthy yet."}
    healthy: {type: integer, description: Those that are healthy at the revision.}
    failed: {type: integer, description: "Those on which it has failed, or is overdue."}
    offline: {type: integer, description: Those that are not connected.}
    blocked: {type: integer, description: "Those that lack a value, have another bundle of the name, or have diverged."}

kinds:
  io.spokewire.v1alpha1.Cluster:
    x-kubernetes-group-version-kind: [{group: spokewire.io, version: v1alpha1, kind: Cluster}]
    type: object
    description: >-
      A Cluster is a site that the hub knows. Its name is the namespace of its bundles.
      "hub cluster add NAME --out DIR" also writes the credentials for its agent.
    properties:
      apiVersion: *apiVersion
      kind: *kind
      metadata: *metadata
      spec:
        type: object
        description: What you say of the cluster.
        properties:
          values: {<<: *values, description: "Texts, whole numbers and booleans, for ${spokewire:values.KEY} in a BundleSet."}
      status:
        type: object
        description: What the hub knows of the cluster. A client cannot write it.
        properties:
          conditions: {<<: *conditions, description: "Connected and Enrolled; and DuplicateAgents or Removing while they hold."}
          lastSeen: {<<: *time, description: When its agent was last heard. A watch does not report a change of this alone.}
          agentVersion: {type: string, description: The version of its agent.}
          kubernetesVersion: {type: string, description: Its version of Kubernetes.}
          certificateExpires: {<<: *time, description: When the certificate of its enrolled agent ends.}
          bundles:
            type: object
            description: Counts of its bundles. A watch does not report a change of these alone.
            properties:
              total: {type: integer, description: All of them.}
              behind: {type: integer, description: "Those whose newest version, or delete, the agent is not known to have acted on."}
              diverged: {type: integer, description: Those of which the cluster holds a version that the hub did not send.}
              unhealthy: {type: integer, description: "Those of the others that are not applied, not healthy or contested."}

  io.open-cluster-management.work.v1.ManifestWork:
    x-kubernetes-group-version-kind: [{group: work.open-cluster-management.io, version: v1, kind: ManifestWork}]
    type: object
    description: >-
      A ManifestWork is a bundle: manifests for one cluster, with rules for how to apply them and what to
      report. Its namespace is the name of the cluster.
    required: [spec]
    properties:
      apiVersion: *apiVersion
      kind: *kind
      metadata: *metadata
      spec: &work
        type: object
        description: What the cluster is to run. Each change of it is a new version.
        required: [workload]
        properties:
          workload:
            type: object
            description: The objects of the bundle.
            required: [manifests]
            properties:
              manifests:
                type: array
                description: >-
                  Whole Kubernetes objects, at most 5,000 and 8 MiB. A patch replaces this list, and an
                  object that leaves it is deleted from the cluster unless deleteOption orphans it.
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
          deleteOption:
            type: object
            description: What becomes of an object when it leaves the bundle, or the bundle is deleted.
            properties:
              propagationPolicy:
                type: string
                enum: [Foreground, Orphan, SelectivelyOrphan]
                default: Foreground
                description: Foreground deletes every object, Orphan none, and SelectivelyOrphan those that no rule names.
              selectivelyOrphans:
                type: object
                description: The objects that stay under SelectivelyOrphan.
                properties:
                  orphaningRules:
                    type: array
                    description: Each names one object. There are no wildcards.
                    items: {type: object, required: [resource, name], properties: *identifier}
              ttlSecondsAfterFinished:
                type: integer
                format: int64
                description: The hub deletes the bundle so long after its condition Complete has turned True.
          executor:
            type: object
            description: Limits the bundle to what a subject on the cluster may do.
            properties:
              subject:
                type: object
                description: Whose rights are checked.
                required: [type]
                properties:
                  type: {type: string, enum: [ServiceAccount], description: The kind of subject.}
                  serviceAccount:
                    type: object
                    description: A service account on the cluster.
                    required: [namespace, name]
                    properties:
                      namespace: {type: string, description: Its namespace.}
                      name: {type: string, description: Its name.}
          manifestConfigs:
            type: array
            description: Settings for some of the objects. Each setting comes from the first matching entry that has it.
            items:
              type: object
              required: [resourceIdentifier]
              properties:
                resourceIdentifier:
                  type: object
                  description: The objects that the entry is for. Namespace and name may hold the wildcard *.
                  required: [resource, name]
                  properties: *identifier
                updateStrategy:
                  type: object
                  description: How the agent writes the object, and what it does when someone else changes it.
                  properties:
                    type:
                      type: string
                      enum: [Update, ServerSideApply, CreateOnly, ReadOnly]
                      default: Update
                      description: >-
                        Update undoes others' edits. ServerSideApply reports them as conflicts. CreateOnly
                        leaves them. ReadOnly never writes, and only reports on the object.
                    serverSideApply:
                      type: object
                      description: Options of the type ServerSideApply.
                      properties:
                        force: {type: boolean, description: "Take a field from its owner, and report no conflict."}
                        fieldManager: {type: string, default: work-agent, description: The agent's name as an owner. It must begin with work-agent.}
                        ignoreFields:
                          type: array
                          description: Fields that are left to the cluster once the object exists.
                          items:
                            type: object
                            properties:
                              condition:
                                type: string
                                enum: [OnSpokePresent, OnSpokeChange]
                                default: OnSpokePresent
                                description: >-
                                  OnSpokePresent writes the fields only when it creates the object. OnSpokeChange
                                  writes them again when the manifest changes.
                              jsonPaths: {<<: *strings, description: "Fields by JSONPath, such as .spec.replicas."}
                              jsonPointers: {<<: *strings, description: "Fields by JSON pointer, such as /spec/replicas."}
                              jqPathExpressions: {<<: *strings, description: Fields by jq path expression.}
                feedbackRules:
                  type: array
                  description: Values of the live object that the agent reports.
                  items:
                    type: object
                    required: [type]
                    properties:
                      type:
                        type: string
                        enum: [WellKnownStatus, JSONPaths]
                        description: WellKnownStatus has the usual values of a Deployment, DaemonSet, Job or Pod. JSONPaths has your own.
                      jsonPaths:
                        type: array
                        description: The values of the type JSONPaths.
                        items:
                          type: object
                          required: [name, path]
                          properties:
                            name: {type: string, description: The name that the value is reported under.}
                            path: {type: string, description: "A JSONPath without braces, such as .spec.clusterIP."}
                            version: {type: string, description: The API version of the object that the path is written for.}
                feedbackScrapeType:
                  type: string
                  enum: [Poll, Watch]
                  description: For OCM's agent. Spokewire's always watches.
                conditionRules:
                  type: array
                  description: Conditions that the agent works out from the live object.
                  items:
                    type: object
                    required: [condition, type]
                    properties:
                      condition: {type: string, description: The type of the condition. Available and Healthy replace the built-in ones.}
                      type:
                        type: string
                        enum: [WellKnownConditions, CEL]
                        description: WellKnownConditions knows Complete, of a Job or a Pod. CEL evaluates celExpressions.
                      celExpressions: {<<: *strings, description: The condition is True if all are. The variable object is the live object.}
                      message: {type: string, description: The message of the condition.}
                      messageExpression: {type: string, description: CEL for the message. It also has the variable result.}
      status:
        type: object
        description: What the agent has reported, and what the hub knows. A client cannot write it.
        properties:
          conditions:
            <<: *conditions
            description: Applied, Available, Healthy and others. One is current if its observedGeneration is metadata.generation.
          resourceStatus:
            type: object
            description: The status of each object.
            properties:
              manifests:
                type: array
                description: An entry for each manifest.
                items:
                  type: object
                  properties:
                    conditions: {<<: *conditions, description: The conditions of the object.}
                    resourceMeta:
                      type: object
                      description: Which object the entry is about.
                      properties:
                        <<: *identifier
                        ordinal: {type: integer, format: int32, description: The index of its manifest.}
                        version: {type: string, description: Its API version.}
                        kind: {type: string, description: Its kind.}
                    statusFeedback:
                      type: object
                      description: What the feedback rules have found.
                      properties:
                        values:
                          type: array
                          description: One for each rule or path that found something.
                          items:
                            type: object
                            properties:
                              name: {type: string, description: The name from the rule.}
                              fieldValue:
                                type: object
                                description: The value.
                                properties:
                                  type: {type: string, enum: [Integer, String, Boolean, JsonRaw], description: Which of the other fields is set.}
                                  integer: {type: integer, format: int64, description: A whole number.}
                                  string: {type: string, description: A text.}
                                  boolean: {type: boolean, description: True or false.}
                                  jsonRaw: {type: string, description: "Anything else, as JSON."}

  io.spokewire.v1alpha1.BundleSet:
    x-kubernetes-group-version-kind: [{group: spokewire.io, version: v1alpha1, kind: BundleSet}]
    type: object
    description: A BundleSet keeps a bundle of its own name on each cluster that it selects, and rolls out each change of it.
    required: [spec]
    properties:
      apiVersion: *apiVersion
      kind: *kind
      metadata: *metadata
      spec:
        type: object
        description: What goes where, and how fast.
        required: [clusterSelector, template]
        properties:
          clusterSelector: {<<: *selector, description: "The clusters that get the bundle, by their labels. {} selects all."}
          maxRemoval: {<<: *amount, description: "From how many of its clusters an edit may take the set without a confirmation. Default: 25%."}
          template:
            type: object
            description: What the bundles are made from. Each change of it is a new revision.
            required: [spec]
            properties:
              metadata:
                type: object
                description: That of each bundle.
                properties:
                  labels: {type: object, additionalProperties: {type: string}, description: The labels of each bundle.}
              defaults: {<<: *values, description: Values for the clusters that lack them.}
              spec:
                <<: *work
                description: >-
                  The spec of each ManifestWork. A text in a manifest may hold ${spokewire:name}, ${spokewire:labels.KEY}
                  and ${spokewire:values.KEY}, with the filter |int, |bool, |base64 or |json before the brace.
          rollout:
            type: object
            description: How a revision spreads. Without this it goes to every cluster at once, and no failure halts it.
            properties:
              <<: *gates
              autoUndo: {type: boolean, description: "At a halt, go back to the stable revision."}
              stages:
                type: array
                description: In order. A cluster is in the first that selects it, and otherwise in a last one named rest.
                items:
                  type: object
                  required: [name]
                  properties:
                    <<: *gates
                    name: {type: string, description: The name of the stage.}
                    selector: {<<: *selector, description: Its clusters. The last stage needs none.}
      status:
        type: object
        description: How the rollout stands. A client cannot write it.
        properties:
          revision: {type: integer, format: int32, description: The revision of the template.}
          stableRevision: {type: integer, format: int32, description: The last that was rolled out whole.}
          undoneRevision: {type: integer, format: int32, description: "The one that the revision has undone, if it is an undo."}
          phase: {type: string, enum: [Progressing, Paused, Halted, Complete, Deleting], description: Where the rollout stands.}
          conditions: {<<: *conditions, description: "Complete, Halted and Healthy."}
          observedGeneration: {type: integer, format: int64, description: "The generation that message, clusters, stages and problems are about."}
          message: {type: string, description: "What the rollout waits for, or why it has halted."}
          clusters: *counts
          stages:
            type: array
            description: Each stage, in order.
            items:
              type: object
              properties:
                name: {type: string, description: The name of the stage.}
                state: {type: string, enum: [Waiting, Rolling, Soaking, Passed, Halted], description: Where it stands.}
                clusters: *counts
          problems:
            type: array
            description: The first few clusters that are failed or blocked.
            items:
              type: object
              properties:
                cluster: {type: string, description: Its name.}
                stage: {type: string, description: Its stage.}
                state: {type: string, description: Failed or Blocked.}
                revision: {type: integer, format: int32, description: The revision of its bundle.}
                message: {type: string, description: The cause.}
