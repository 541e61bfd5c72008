# Made by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.penstock.dev
spec:
  group: penstock.dev
  names:
    categories:
    - penstock
    kind: Pipeline
    plural: pipelines
    singular: pipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=="CaughtUp")].status
      name: Caught Up
      type: string
    - jsonPath: .status.conditions[?(@.type=="SlotHealthy")].reason
      name: Slot
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Pipeline keeps chosen rows and columns of one database in another.
        properties:
          spec:
            description: What to replicate, from where and to where.
            properties:
              copy:
                description: How hard a sweep, such as the first copy, works the databases.
                nullable: true
                properties:
                  chunkRows:
                    description: |-
                      The most source rows in one chunk, which is read from one snapshot and committed as a whole.
                      Chunks shrink when rows are large. Default 100000.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: chunkRows must be at least 1
                      rule: self >= 1
                  maxRowsPerSecond:
                    description: The most source rows that the copy reads in a second, over all tables. By default, no limit.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: maxRowsPerSecond must be at least 1
                      rule: self >= 1
                  parallelism:
                    description: How many key ranges are copied at once. Each takes a connection to both databases. Default 2.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: parallelism must be between 1 and 16
                      rule: self >= 1 && self <= 16
                type: object
              excludeTables:
                description: Tables that no wildcard in tables matches. These names may have wildcards too.
                items:
                  type: string
                maxItems: 2500
                nullable: true
                type: array
              maxPrunePercent:
                description: |-
                  A sweep that would delete more than this share of a target table, and over 1000 rows, stalls
                  before it touches the table. Default 90.
                format: int32
                nullable: true
                type: integer
                x-kubernetes-validations:
                - message: maxPrunePercent must be between 0 and 100
                  rule: self >= 0 && self <= 100
              onPositionLost:
                description: |-
                  When the source can no longer supply every change: Stall (the default) waits for a resync,
                  and Resync starts one.
                enum:
                - Stall
                - Resync
                - null
                nullable: true
                type: string
              onSchemaChange:
                description: |-
                  When a source table changes: Follow (the default) alters the target table and sweeps it, and
                  Stall waits for a resync.
                enum:
                - Follow
                - Stall
                - null
                nullable: true
                type: string
              source:
                description: The database to read.
                properties:
                  passwordSecretRef:
                    description: A Secret key that holds the password. It overrides the URL's.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  tls:
                    description: Certificates for TLS. The URL's sslmode decides whether TLS is used and what is verified.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: A Secret key that holds the PEM certificates to verify the server against.
                        nullable: true
                        properties:
                          key:
                            description: The key within that Secret.
                            maxLength: 253
                            pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                            type: string
                          name:
                            description: The name of a Secret in the Pipeline's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      clientCertSecretRef:
                        description: A Secret that holds a client certificate in tls.crt and its private key in tls.key.
                        nullable: true
                        properties:
                          name:
                            description: The name of a Secret in the Pipeline's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  url:
                    description: |-
                      A connection URL without a password, such as postgres://user@host/database?sslmode=require.
                      The scheme is postgres, postgresql, mysql or mariadb.
                    maxLength: 2048
                    nullable: true
                    type: string
                  urlSecretRef:
                    description: A Secret key that holds the whole URL, which may include the password.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  usernameSecretRef:
                    description: A Secret key that holds the user name. It overrides the URL's.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of url and urlSecretRef
                  rule: has(self.url) != has(self.urlSecretRef)
                - message: 'url must not hold a password: use passwordSecretRef or urlSecretRef'
                  rule: '!has(self.url) || !self.url.matches(''://[^/@:]*:[^@]*@|[?&]password='')'
              tables:
                description: The tables to replicate. A source table may be listed more than once, for different targets.
                items:
                  properties:
                    columns:
                      description: How single columns are stored on the target.
                      items:
                        properties:
                          name:
                            description: A replicated column of the source table.
                            type: string
                          onInvalid:
                            description: |-
                              What to do with a value that the target's column cannot hold: Stall (the default), or
                              SetNull, which counts it in status. A key column cannot be set to NULL.
                            enum:
                            - Stall
                            - SetNull
                            - null
                            nullable: true
                            type: string
                          type:
                            description: |-
                              The column's type on the target, in the target's dialect. It may be narrower than the
                              source's: each value is then checked, and never rounded or cut.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      nullable: true
                      type: array
                    excludeColumns:
                      description: Replicate every column but these. A key column cannot be excluded.
                      items:
                        type: string
                      nullable: true
                      type: array
                    existingRows:
                      description: |-
                        If the target table holds rows that this pipeline did not write: Refuse (the default), or
                        Replace, which takes the table over and deletes the rows that the source does not have.
                      enum:
                      - Refuse
                      - Replace
                      - null
                      nullable: true
                      type: string
                    includeColumns:
                      description: Replicate only these columns, and the key. Prefer this for tables with sensitive data.
                      items:
                        type: string
                      nullable: true
                      type: array
                    name:
                      description: |-
                        The source table: schema.table, or a bare name in public or in a MySQL URL's database.
                        Names are case-sensitive, as the catalog spells them; double quotes protect a dot or a *.
                        A * matches any text, in tables made later too. A named entry overrides a wildcard.
                      maxLength: 512
                      minLength: 1
                      type: string
                    target:
                      description: |-
                        The target table: a name, or schema.table. By default, the source's name. A missing table is
                        created with the selected columns and the key.
                      maxLength: 512
                      minLength: 1
                      nullable: true
                      type: string
                    where:
                      description: |-
                        An SQL condition, in the source's dialect, that depends on the row alone. Rows enter and
                        leave the target as they start and stop matching. It may use columns that are not replicated.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set includeColumns or excludeColumns, not both
                    rule: '!(has(self.includeColumns) && has(self.excludeColumns))'
                maxItems: 2500
                type: array
                x-kubernetes-validations:
                - message: list between 1 and 2500 tables
                  rule: size(self) >= 1 && size(self) <= 2500
              target:
                description: The database to write.
                properties:
                  passwordSecretRef:
                    description: A Secret key that holds the password. It overrides the URL's.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  schema:
                    description: |-
                      The schema that target tables go to. From PostgreSQL to PostgreSQL each table keeps its
                      source's by default. Otherwise the default is public, or a MySQL URL's database.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: schema must not be empty
                      rule: self != ''
                  tls:
                    description: Certificates for TLS. The URL's sslmode decides whether TLS is used and what is verified.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: A Secret key that holds the PEM certificates to verify the server against.
                        nullable: true
                        properties:
                          key:
                            description: The key within that Secret.
                            maxLength: 253
                            pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                            type: string
                          name:
                            description: The name of a Secret in the Pipeline's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      clientCertSecretRef:
                        description: A Secret that holds a client certificate in tls.crt and its private key in tls.key.
                        nullable: true
                        properties:
                          name:
                            description: The name of a Secret in the Pipeline's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  url:
                    description: |-
                      A connection URL without a password, such as postgres://user@host/database?sslmode=require.
                      The scheme is postgres, postgresql, mysql or mariadb.
                    maxLength: 2048
                    nullable: true
                    type: string
                  urlSecretRef:
                    description: A Secret key that holds the whole URL, which may include the password.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  usernameSecretRef:
                    description: A Secret key that holds the user name. It overrides the URL's.
                    nullable: true
                    properties:
                      key:
                        description: The key within that Secret.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                      name:
                        description: The name of a Secret in the Pipeline's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of url and urlSecretRef
                  rule: has(self.url) != has(self.urlSecretRef)
                - message: 'url must not hold a password: use passwordSecretRef or urlSecretRef'
                  rule: '!has(self.url) || !self.url.matches(''://[^/@:]*:[^@]*@|[?&]password='')'
            required:
            - source
            - tables
            - target
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the pipeline is doing.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled, Synced, CaughtUp and SlotHealthy.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastHandledResync:
                description: The last value of the penstock.dev/resync annotation for which a sweep has begun.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              skippedTables:
                description: The first 50 tables that a wildcard matches and that cannot be replicated.
                items:
                  properties:
                    message:
                      description: What is wrong, and the fix.
                      type: string
                    name:
                      description: The source table.
                      type: string
                    reason:
                      description: As in the Stalled condition.
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              slot:
                description: The name of the pipeline's replication slot and publication on the source.
                nullable: true
                type: string
              tables:
                description: Each table's phase and progress.
                items:
                  properties:
                    name:
                      description: The source table.
                      type: string
                    percent:
                      description: How much of the table this phase has read, by the database's estimate of its size.
                      format: int32
                      type: integer
                    phase:
                      description: |-
                        The phase of its sweep: Copying, then Pruning if it had rows before, then CatchingUp until
                        the stream has passed the sweep's last snapshot, then Synced.
                      enum:
                      - Copying
                      - Pruning
                      - CatchingUp
                      - Synced
                      type: string
                    rowsCopied:
                      description: How many rows the latest sweep has written.
                      format: int64
                      type: integer
                    rowsPruned:
                      description: How many rows the latest sweep has deleted.
                      format: int64
                      type: integer
                    target:
                      description: The target table.
                      type: string
                    valuesNulled:
                      description: 'How many values were written as NULL under onInvalid: SetNull since that sweep began.'
                      format: int64
                      type: integer
                  required:
                  - name
                  - percent
                  - phase
                  - rowsCopied
                  - rowsPruned
                  - target
                  - valuesNulled
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Pipeline
        type: object
    served: true
    storage: true
    subresources:
      status: {}
