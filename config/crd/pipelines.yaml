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
        description: A Pipeline copies selected tables, rows and columns from a source database to a target database, and keeps them up to date with change data capture.
        properties:
          spec:
            description: What to replicate, from where and to where.
            properties:
              changelog:
                description: |-
                  A table on a PostgreSQL target that lists every change of the target tables and the views. A
                  Feed reads it.
                nullable: true
                properties:
                  retention:
                    description: |-
                      How long the log keeps a change, such as 7d. A reader that is away for longer has to start
                      from a new snapshot. The default is 24h.
                    maxLength: 40
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 5s, 1m30s or 30d
                      rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
                  table:
                    description: |-
                      The target table that holds the log, as name or schema.name. The default schema is
                      target.schema, or else public.
                    maxLength: 256
                    minLength: 1
                    type: string
                  tables:
                    description: |-
                      The target tables and views to log, by name or by wildcard. A name without a schema matches
                      in any schema. The default is every view, and every table that has a key.
                    items:
                      type: string
                    maxItems: 2500
                    minItems: 1
                    nullable: true
                    type: array
                required:
                - table
                type: object
              copy:
                description: Limits on the load that an initial copy, a resync or penstock verify puts on the databases.
                nullable: true
                properties:
                  chunkRows:
                    description: |-
                      The maximum number of source rows in a chunk. Each chunk is read from one snapshot and
                      written in one transaction. Chunks are smaller when rows are large. The default is 100000.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: chunkRows must be at least 1
                      rule: self >= 1
                    minimum: -2147483647
                    maximum: 2147483647
                  maxRowsPerSecond:
                    description: |-
                      The maximum number of source rows to read per second, across all tables and before filters.
                      This does not limit the streaming of changes. By default there is no limit.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: maxRowsPerSecond must be at least 1
                      rule: self >= 1
                    minimum: -2147483647
                    maximum: 2147483647
                  parallelism:
                    description: |-
                      How many key ranges are copied at the same time, from 1 to 16. Each range uses one
                      connection to the source and one to the target. The default is 3.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: parallelism must be between 1 and 16
                      rule: self >= 1 && self <= 16
                    minimum: -2147483647
                    maximum: 2147483647
                type: object
              createTables:
                description: |-
                  What Penstock puts into a target table that it creates. Minimal (the default) is the columns
                  and the key. Complete is a table that the application can use: it also has the source table's
                  defaults, constraints, indexes, partitions and comments. penstock schema prints the DDL, and
                  what is left to you.
                enum:
                - Minimal
                - Complete
                - null
                nullable: true
                type: string
              cutover:
                description: |-
                  Set to true to finish a migration. This cannot be undone. The worker waits until every table
                  is synced and no source table has been written to for cutoverQuietPeriod. It then moves the target's
                  sequences and AUTO_INCREMENT counters past the source's, stops replicating, drops the
                  replication slot of a PostgreSQL source, and reports Completed. Set to false beforehand to
                  get warnings about what a cutover would not move.
                nullable: true
                type: boolean
              cutoverQuietPeriod:
                description: |-
                  How long the source tables must see no write before a cutover or a rollback goes ahead, such
                  as 1s. The default is 10s.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 5s, 1m30s or 30d
                  rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
              deletionPolicy:
                description: |-
                  What to do when the Pipeline is deleted. Cleanup (the default) removes the pipeline's
                  checkpoint from the target, and its replication slot and publication from a PostgreSQL
                  source. Retain leaves them in place. Target tables are never dropped.
                enum:
                - Cleanup
                - Retain
                - null
                nullable: true
                type: string
              excludeTables:
                description: |-
                  Tables that the wildcards in spec.tables must not match. These names may contain wildcards
                  too.
                items:
                  type: string
                maxItems: 2500
                nullable: true
                type: array
              followForeignKeys:
                description: |-
                  Set to true to have a filter on one table also restrict the tables that refer to it. A row is
                  then replicated only if every row that it refers to, in a replicated table, is replicated too.
                  A reference that is NULL does not keep a row out.
                nullable: true
                type: boolean
              health:
                description: The thresholds at which the CaughtUp and SlotHealthy conditions turn false.
                nullable: true
                properties:
                  maxLag:
                    description: |-
                      How far the target may be behind the source before the CaughtUp condition turns false, such
                      as 500ms or 1m30s. The default is 5s.
                    maxLength: 40
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 5s, 1m30s or 30d
                      rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
                  maxRetainedLog:
                    description: |-
                      PostgreSQL only. How much WAL the replication slot may retain before the SlotHealthy
                      condition reports AtRisk, such as 10Gi. With or without this field, the slot is also at risk
                      once it has used half of max_slot_wal_keep_size.
                    maxLength: 40
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a size such as 512Mi or 10Gi
                      rule: self.matches('^[0-9]{1,6}(Ki|Mi|Gi|Ti|k|M|G|T)$')
                type: object
              id:
                description: |-
                  Identifies the pipeline's checkpoint on the target. The default is namespace/name. A new
                  Pipeline with the id of one that was deleted with deletionPolicy: Retain resumes from that
                  checkpoint. The id cannot be changed.
                maxLength: 320
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: id must start with a letter or a digit, and may contain only letters, digits and - _ . /
                  rule: self.matches('^[a-zA-Z0-9][-a-zA-Z0-9_./]*$')
              maskKeySecretRef:
                description: |-
                  The Secret key that contains the mask key, which every mask but Nullify and Redact needs.
                  Changing the mask key resyncs the tables that have such masks.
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
              maxPrunePercent:
                description: |-
                  A guard against mass deletion. If a resync would delete more than this percentage of a
                  target table's rows, and more than 1000 rows, the pipeline stalls before it changes the
                  table. The default is 90.
                format: int32
                nullable: true
                type: integer
                x-kubernetes-validations:
                - message: maxPrunePercent must be between 0 and 100
                  rule: self >= 0 && self <= 100
                minimum: -2147483647
                maximum: 2147483647
              onInvalid:
                description: |-
                  What to do with a value that does not fit its target column, unless tables[].columns says
                  otherwise. Stall (the default) stops the pipeline. SetNull stores NULL instead, in any column
                  but those of the key.
                enum:
                - Stall
                - SetNull
                - null
                nullable: true
                type: string
              onPositionLost:
                description: |-
                  What to do when the source can no longer supply every change, as when WAL or binlog that the
                  pipeline needs has been removed. Stall (the default) stops the pipeline until you request a
                  resync with the penstock.dev/resync annotation. Resync starts a resync of every table
                  automatically.
                enum:
                - Stall
                - Resync
                - null
                nullable: true
                type: string
              onSchemaChange:
                description: |-
                  What to do when the definition of a source table changes. Follow (the default) alters the
                  target table, and resyncs it if the change may have altered rows. Stall stops the pipeline
                  until you request a resync with the penstock.dev/resync annotation.
                enum:
                - Follow
                - Stall
                - null
                nullable: true
                type: string
              onTableError:
                description: |-
                  What to do when one table has a problem, such as a row that the target rejects. Stall (the
                  default) stops the whole pipeline. SuspendTable stops only that table, reports it in
                  status.tables, and keeps trying it again.
                enum:
                - Stall
                - SuspendTable
                - null
                nullable: true
                type: string
              reverse:
                description: |-
                  Set to true, before the cutover, to keep a way back. After the cutover, the pipeline then
                  replicates from the target to the source. The target must be a whole copy, with no filter,
                  mask, column list or SetNull. Set to false later to give up the way back.
                nullable: true
                type: boolean
              rollback:
                description: |-
                  Set to true, after a cutover with reverse, to cut back over to the source. This cannot be
                  undone. It works like a cutover in the other direction, and ends with the RolledBack condition.
                nullable: true
                type: boolean
              source:
                description: 'The database to read from: PostgreSQL, MySQL or MariaDB.'
                properties:
                  passwordSecretRef:
                    description: The Secret key that contains the password. Overrides the password in the URL.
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
                  publication:
                    description: |-
                      PostgreSQL only. The name of an existing publication to use, for a source user that does not
                      own the tables and so cannot create one. The publication must publish every operation on the
                      selected tables, with no row filter or column list. Penstock checks the publication, and
                      never alters or drops it. By default, Penstock creates its own.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  tls:
                    description: |-
                      Certificates for TLS. The URL's sslmode (PostgreSQL) or ssl-mode (MySQL) decides whether TLS
                      is used and what is verified.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: The Secret key that contains the CA certificates, in PEM format, to verify the server with.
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
                        description: A Secret that contains a client certificate in tls.crt and its private key in tls.key.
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
                      The connection URL, without a password, such as postgres://user@host/database or
                      mysql://user@host/database. The scheme is postgres, postgresql, mysql or mariadb. Set
                      exactly one of url and urlSecretRef.
                    maxLength: 2048
                    nullable: true
                    type: string
                  urlSecretRef:
                    description: |-
                      The Secret key that contains the whole connection URL, which may include the password. Set
                      exactly one of url and urlSecretRef.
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
                    description: The Secret key that contains the user name. Overrides the user name in the URL.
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
                - message: 'url must not hold a password: put the password in a Secret, and use passwordSecretRef or urlSecretRef'
                  rule: '!has(self.url) || !self.url.matches(''(^|[?&[:space:]\x27])password[[:space:]]*='') && (!self.url.matches(''://[^/@:]*:[^@]*@'') || self.url.matches(''^[a-z:]+//[^/?@]*(:[0-9]+(,[^/?@:]*)*|[]])/[^?@]*[?]([^@]*&)?(user|dbname|options|[a-z_]*application_name)=[^&]*@''))'
              suspend:
                description: |-
                  Set to true to pause replication. While the pipeline is paused, a PostgreSQL source retains
                  WAL for the replication slot, and a MySQL source can purge binlog that the pipeline needs.
                  The SlotHealthy condition keeps reporting on both.
                nullable: true
                type: boolean
              tables:
                description: |-
                  The tables to replicate, by name or by wildcard. A source table may be listed more than
                  once, with a different target table each time.
                items:
                  properties:
                    columns:
                      description: |-
                        Settings for individual columns: the name and the type on the target, an expression, a mask,
                        or what to do with a value that does not fit.
                      items:
                        properties:
                          expression:
                            description: |-
                              An SQL expression in the source's dialect, such as lower(email), whose result the target gets
                              in this column. It must depend only on the row. A key column cannot have one.
                            nullable: true
                            type: string
                          mask:
                            description: |-
                              Hides the column's values from the target. Nullify stores NULL. Redact stores the text
                              [redacted]. Hash stores the value's HMAC-SHA-256 in hex. Email, FirstName, LastName, FullName
                              and Phone store a made-up value of that sort. Scramble replaces letters with letters and digits
                              with digits. All but Nullify and Redact need spec.maskKeySecretRef, and always give the same
                              result for the same value. NULL always stays NULL. A key column cannot be masked.
                            enum:
                            - Hash
                            - Nullify
                            - Redact
                            - Email
                            - FirstName
                            - LastName
                            - FullName
                            - Phone
                            - Scramble
                            - null
                            nullable: true
                            type: string
                          name:
                            description: The name of a replicated column of the source table. With an expression, it may be a new name.
                            type: string
                          onInvalid:
                            description: |-
                              What to do with a value that does not fit the target column. Stall stops the pipeline.
                              SetNull stores NULL instead, and counts the value in status.tables[].valuesNulled. SetNull is
                              not allowed on a key column. The default is spec.onInvalid.
                            enum:
                            - Stall
                            - SetNull
                            - null
                            nullable: true
                            type: string
                          target:
                            description: The column's name on the target. The default is its name on the source.
                            maxLength: 64
                            minLength: 1
                            nullable: true
                            type: string
                          type:
                            description: |-
                              The column's type on the target, in the target's dialect. The type may be narrower than the
                              source's. Each value is then checked, and is never rounded or truncated: see onInvalid.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set target, type, expression, mask or onInvalid
                          rule: has(self.type) || has(self.onInvalid) || has(self.mask) || has(self.target) || has(self.expression)
                      nullable: true
                      type: array
                    excludeColumns:
                      description: |-
                        Replicate every column except these. A key column cannot be excluded. Set includeColumns or
                        excludeColumns, not both.
                      items:
                        type: string
                      nullable: true
                      type: array
                    existingRows:
                      description: |-
                        What to do if the target table contains rows that this pipeline did not write. Refuse (the
                        default) stalls the pipeline. Replace takes the table over: it overwrites rows that differ
                        from the source, and deletes rows that the source does not have.
                      enum:
                      - Refuse
                      - Replace
                      - null
                      nullable: true
                      type: string
                    history:
                      description: |-
                        Append a row to the target table for each change, instead of keeping a copy of the source's
                        current rows. Requires target. Several entries may share one history table.
                      nullable: true
                      properties:
                        actions:
                          description: |-
                            The kinds of change to record: Insert, Update, Delete or Truncate. By default, all are
                            recorded.
                          items:
                            enum:
                            - Insert
                            - Update
                            - Delete
                            - Truncate
                            type: string
                          maxItems: 4
                          nullable: true
                          type: array
                          x-kubernetes-validations:
                          - message: list at least one action
                            rule: size(self) > 0
                        retention:
                          description: |-
                            How long to keep each recorded change, such as 12h or 30d. By default, changes are kept
                            forever.
                          maxLength: 40
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 5s, 1m30s or 30d
                            rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
                      type: object
                    includeColumns:
                      description: |-
                        Replicate only these columns and the key. Prefer this to excludeColumns for tables with
                        sensitive data, because columns that are added later stay out.
                      items:
                        type: string
                      nullable: true
                      type: array
                    name:
                      description: |-
                        The source table, as schema.table. A name with no schema is looked up in public on
                        PostgreSQL, and in the URL's database on MySQL. Names are case-sensitive. Put double quotes
                        around a part that contains a dot or a literal *. An unquoted * is a wildcard that matches
                        any text, including in the names of tables created later. An entry that names a table
                        overrides a wildcard that matches the table.
                      maxLength: 512
                      minLength: 1
                      type: string
                    references:
                      description: |-
                        References to other tables that the source's catalog does not declare as foreign keys.
                        Requires spec.followForeignKeys.
                      items:
                        properties:
                          columns:
                            description: This table's columns that hold the other table's key, in the order of that key.
                            items:
                              type: string
                            maxItems: 32
                            minItems: 1
                            type: array
                          table:
                            description: The source table that the columns refer to. It has to be replicated too.
                            maxLength: 512
                            minLength: 1
                            type: string
                        required:
                        - columns
                        - table
                        type: object
                      maxItems: 32
                      nullable: true
                      type: array
                    resync:
                      description: Any text. Giving it a new value resyncs the tables of this entry, and no others.
                      maxLength: 256
                      nullable: true
                      type: string
                    scope:
                      description: |-
                        Own only the target table's rows that have one value in one column, so that other pipelines
                        or an application can write the table's other rows.
                      nullable: true
                      properties:
                        column:
                          description: |-
                            If the source table has this column, only its rows with the value are replicated. If it does
                            not, the column is added on the target, where it comes first in the key.
                          maxLength: 64
                          minLength: 1
                          type: string
                        value:
                          description: |-
                            A whole number, or up to 63 letters, digits and - _ . : characters. Put quotes around a
                            number above 2147483647.
                          x-kubernetes-int-or-string: true
                      required:
                      - column
                      - value
                      type: object
                    target:
                      description: |-
                        The target table, as table or schema.table. The default is the source table's name. If the
                        table does not exist, Penstock creates it with the selected columns and the key.
                      maxLength: 512
                      minLength: 1
                      nullable: true
                      type: string
                    where:
                      description: |-
                        A row filter: an SQL condition in the source's dialect, such as region = 'eu'. Only matching
                        rows are replicated. A row is inserted on the target when it starts to match, and deleted
                        when it stops. The condition must depend only on the row, and may use columns that are not
                        replicated.
                      nullable: true
                      type: string
                    window:
                      description: Replicate only recent rows. A row is deleted from the target once it is too old.
                      nullable: true
                      properties:
                        column:
                          description: |-
                            A replicated column of a date or timestamp type. A value without a time zone counts as UTC.
                            A row with NULL in the column is not replicated.
                          type: string
                        last:
                          description: How old a row may be, such as 12h or 90d.
                          maxLength: 40
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 5s, 1m30s or 30d
                            rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
                      required:
                      - column
                      - last
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set includeColumns or excludeColumns, not both
                    rule: '!(has(self.includeColumns) && has(self.excludeColumns))'
                  - message: 'a history needs a target table: set target to the table that will store the changes'
                    rule: '!has(self.history) || has(self.target)'
                maxItems: 2500
                type: array
                x-kubernetes-validations:
                - message: list between 1 and 2500 tables
                  rule: size(self) >= 1 && size(self) <= 2500
              target:
                description: 'The database to write to: PostgreSQL, MySQL or MariaDB.'
                properties:
                  passwordSecretRef:
                    description: The Secret key that contains the password. Overrides the password in the URL.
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
                      The schema (on MySQL, the database) that holds the target tables. From PostgreSQL to
                      PostgreSQL, the default is the schema of each source table. Otherwise the default is public
                      on a PostgreSQL target, and the URL's database on a MySQL target.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: schema must not be empty
                      rule: self != ''
                  tls:
                    description: |-
                      Certificates for TLS. The URL's sslmode (PostgreSQL) or ssl-mode (MySQL) decides whether TLS
                      is used and what is verified.
                    nullable: true
                    properties:
                      caSecretRef:
                        description: The Secret key that contains the CA certificates, in PEM format, to verify the server with.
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
                        description: A Secret that contains a client certificate in tls.crt and its private key in tls.key.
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
                      The connection URL, without a password, such as postgres://user@host/database or
                      mysql://user@host/database. The scheme is postgres, postgresql, mysql or mariadb. Set
                      exactly one of url and urlSecretRef.
                    maxLength: 2048
                    nullable: true
                    type: string
                  urlSecretRef:
                    description: |-
                      The Secret key that contains the whole connection URL, which may include the password. Set
                      exactly one of url and urlSecretRef.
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
                    description: The Secret key that contains the user name. Overrides the user name in the URL.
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
                - message: 'url must not hold a password: put the password in a Secret, and use passwordSecretRef or urlSecretRef'
                  rule: '!has(self.url) || !self.url.matches(''(^|[?&[:space:]\x27])password[[:space:]]*='') && (!self.url.matches(''://[^/@:]*:[^@]*@'') || self.url.matches(''^[a-z:]+//[^/?@]*(:[0-9]+(,[^/?@:]*)*|[]])/[^?@]*[?]([^@]*&)?(user|dbname|options|[a-z_]*application_name)=[^&]*@''))'
              typeRules:
                description: |-
                  Target types for all the columns of a source type. The first rule that matches a column
                  applies, unless tables[].columns gives that column a type.
                items:
                  properties:
                    source:
                      description: |-
                        A type as the source prints it, such as tinyint(1). A type with no size, such as datetime,
                        matches every size.
                      maxLength: 256
                      minLength: 1
                      type: string
                    target:
                      description: |-
                        The type on the target, in the target's dialect. It may be narrower than the source's. Each
                        value is then checked, and is never rounded or truncated: see onInvalid.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - source
                  - target
                  type: object
                maxItems: 100
                nullable: true
                type: array
              views:
                description: Tables on a PostgreSQL target that each hold the result of a query over the replicated tables.
                items:
                  properties:
                    interval:
                      description: The pause between two refreshes of a Full view, such as 30s. The default is 1m.
                      maxLength: 40
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 5s, 1m30s or 30d
                        rule: self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')
                    name:
                      description: |-
                        The target table that holds the result, as name or schema.name. The default schema is
                        target.schema, or else public.
                      maxLength: 256
                      minLength: 1
                      type: string
                    query:
                      description: One PostgreSQL SELECT over the pipeline's target tables and its other views.
                      maxLength: 65536
                      minLength: 1
                      type: string
                    refresh:
                      description: |-
                        Incremental updates the view in the same transaction as its tables, and refuses a query for
                        which that is not possible. Full computes the view again at every interval. Auto (the default)
                        is Incremental where possible, and otherwise Full.
                      enum:
                      - Auto
                      - Incremental
                      - Full
                      - null
                      nullable: true
                      type: string
                  required:
                  - name
                  - query
                  type: object
                maxItems: 100
                nullable: true
                type: array
              worker:
                description: |-
                  Settings for the worker Pods that run this pipeline. The operator chooses their image and
                  service account.
                nullable: true
                properties:
                  affinity:
                    description: |-
                      The affinity of the worker Pods. By default, the Pods of one Pipeline prefer different
                      nodes.
                    nullable: true
                    properties:
                      nodeAffinity:
                        description: Describes node affinity scheduling rules for the pod.
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: The scheduler will prefer to schedule pods to nodes that satisfy the affinity expressions specified by this field, but it may choose a node that violates one or more of the expressions. The node that is most preferred is the one with the greatest sum of weights, i.e. for each node that meets all of the scheduling requirements (resource request, requiredDuringScheduling affinity expressions, etc.), compute a sum by iterating through the elements of this field and adding "weight" to the sum if the node matches the corresponding matchExpressions; the node(s) with the highest sum are the most preferred.
                            items:
                              description: An empty preferred scheduling term matches all objects with implicit weight 0 (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is also a no-op).
                              properties:
                                preference:
                                  description: A node selector term, associated with the corresponding weight.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: A node selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: Represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: An array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. If the operator is Gt or Lt, the values array must have a single element, which will be interpreted as an integer. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: A node selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: Represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: An array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. If the operator is Gt or Lt, the values array must have a single element, which will be interpreted as an integer. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  description: Weight associated with matching the corresponding nodeSelectorTerm, in the range 1-100.
                                  format: int32
                                  type: integer
                                  minimum: -2147483647
                                  maximum: 2147483647
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: If the affinity requirements specified by this field are not met at scheduling time, the pod will not be scheduled onto the node. If the affinity requirements specified by this field cease to be met at some point during pod execution (e.g. due to an update), the system may or may not try to eventually evict the pod from its node.
                            properties:
                              nodeSelectorTerms:
                                description: Required. A list of node selector terms. The terms are ORed.
                                items:
                                  description: A null or empty node selector term matches no objects. The requirements of them are ANDed. The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: A node selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: Represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: An array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. If the operator is Gt or Lt, the values array must have a single element, which will be interpreted as an integer. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: A node selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: Represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: An array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. If the operator is Gt or Lt, the values array must have a single element, which will be interpreted as an integer. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        description: Describes pod affinity scheduling rules (e.g. co-locate this pod in the same node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: The scheduler will prefer to schedule pods to nodes that satisfy the affinity expressions specified by this field, but it may choose a node that violates one or more of the expressions. The node that is most preferred is the one with the greatest sum of weights, i.e. for each node that meets all of the scheduling requirements (resource request, requiredDuringScheduling affinity expressions, etc.), compute a sum by iterating through the elements of this field and adding "weight" to the sum if the node has pods which matches the corresponding podAffinityTerm; the node(s) with the highest sum are the most preferred.
                            items:
                              description: The weights of all of the matched WeightedPodAffinityTerm fields are added per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: A label query over a set of resources, in this case pods. If it's null, this PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                          items:
                                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: MatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: MismatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: A label query over the set of namespaces that the term applies to. The term is applied to the union of the namespaces selected by this field and the ones listed in the namespaces field. null selector and null or empty namespaces list means "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                          items:
                                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: namespaces specifies a static list of namespace names that the term applies to. The term is applied to the union of the namespaces listed in this field and the ones selected by namespaceSelector. null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching the labelSelector in the specified namespaces, where co-located is defined as running on a node whose value of the label with key topologyKey matches that of any node on which any of the selected pods is running. Empty topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: weight associated with matching the corresponding podAffinityTerm, in the range 1-100.
                                  format: int32
                                  type: integer
                                  minimum: -2147483647
                                  maximum: 2147483647
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: If the affinity requirements specified by this field are not met at scheduling time, the pod will not be scheduled onto the node. If the affinity requirements specified by this field cease to be met at some point during pod execution (e.g. due to a pod label update), the system may or may not try to eventually evict the pod from its node. When there are multiple elements, the lists of nodes corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: Defines a set of pods (namely those matching the labelSelector relative to the given namespace(s)) that this pod should be co-located (affinity) or not co-located (anti-affinity) with, where co-located is defined as running on a node whose value of the label with key <topologyKey> matches that of any node on which a pod of the set of pods is running
                              properties:
                                labelSelector:
                                  description: A label query over a set of resources, in this case pods. If it's null, this PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                      items:
                                        description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: MatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: MismatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: A label query over the set of namespaces that the term applies to. The term is applied to the union of the namespaces selected by this field and the ones listed in the namespaces field. null selector and null or empty namespaces list means "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                      items:
                                        description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: namespaces specifies a static list of namespace names that the term applies to. The term is applied to the union of the namespaces listed in this field and the ones selected by namespaceSelector. null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching the labelSelector in the specified namespaces, where co-located is defined as running on a node whose value of the label with key topologyKey matches that of any node on which any of the selected pods is running. Empty topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        description: Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in the same node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: The scheduler will prefer to schedule pods to nodes that satisfy the anti-affinity expressions specified by this field, but it may choose a node that violates one or more of the expressions. The node that is most preferred is the one with the greatest sum of weights, i.e. for each node that meets all of the scheduling requirements (resource request, requiredDuringScheduling anti-affinity expressions, etc.), compute a sum by iterating through the elements of this field and adding "weight" to the sum if the node has pods which matches the corresponding podAffinityTerm; the node(s) with the highest sum are the most preferred.
                            items:
                              description: The weights of all of the matched WeightedPodAffinityTerm fields are added per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: A label query over a set of resources, in this case pods. If it's null, this PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                          items:
                                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: MatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: MismatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: A label query over the set of namespaces that the term applies to. The term is applied to the union of the namespaces selected by this field and the ones listed in the namespaces field. null selector and null or empty namespaces list means "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                          items:
                                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: namespaces specifies a static list of namespace names that the term applies to. The term is applied to the union of the namespaces listed in this field and the ones selected by namespaceSelector. null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching the labelSelector in the specified namespaces, where co-located is defined as running on a node whose value of the label with key topologyKey matches that of any node on which any of the selected pods is running. Empty topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: weight associated with matching the corresponding podAffinityTerm, in the range 1-100.
                                  format: int32
                                  type: integer
                                  minimum: -2147483647
                                  maximum: 2147483647
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: If the anti-affinity requirements specified by this field are not met at scheduling time, the pod will not be scheduled onto the node. If the anti-affinity requirements specified by this field cease to be met at some point during pod execution (e.g. due to a pod label update), the system may or may not try to eventually evict the pod from its node. When there are multiple elements, the lists of nodes corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: Defines a set of pods (namely those matching the labelSelector relative to the given namespace(s)) that this pod should be co-located (affinity) or not co-located (anti-affinity) with, where co-located is defined as running on a node whose value of the label with key <topologyKey> matches that of any node on which a pod of the set of pods is running
                              properties:
                                labelSelector:
                                  description: A label query over a set of resources, in this case pods. If it's null, this PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                      items:
                                        description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: MatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: MismatchLabelKeys is a set of pod label keys to select which pods will be taken into consideration. The keys are used to lookup values from the incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)` to select the group of existing pods which pods will be taken into consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod labels will be ignored. The default value is empty. The same key is forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: A label query over the set of namespaces that the term applies to. The term is applied to the union of the namespaces selected by this field and the ones listed in the namespaces field. null selector and null or empty namespaces list means "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                                      items:
                                        description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: namespaces specifies a static list of namespace names that the term applies to. The term is applied to the union of the namespaces listed in this field and the ones selected by namespaceSelector. null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching the labelSelector in the specified namespaces, where co-located is defined as running on a node whose value of the label with key topologyKey matches that of any node on which any of the selected pods is running. Empty topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The node labels that a node must have to run a worker Pod.
                    nullable: true
                    type: object
                  podAnnotations:
                    additionalProperties:
                      type: string
                    description: |-
                      Extra annotations for the worker Pods. They cannot override the annotations that the
                      operator sets.
                    nullable: true
                    type: object
                  podLabels:
                    additionalProperties:
                      type: string
                    description: Extra labels for the worker Pods. They cannot override the labels that the operator sets.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: The PriorityClass of the worker Pods.
                    nullable: true
                    type: string
                  replicas:
                    description: |-
                      The number of worker Pods, from 1 to 5. One Pod replicates, and the others stand by to take
                      over. The default is 1.
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: replicas must be between 1 and 5
                      rule: self >= 1 && self <= 5
                    minimum: -2147483647
                    maximum: 2147483647
                  resources:
                    description: |-
                      The worker container's requests and limits. Each value overrides the operator's default for
                      that resource.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 64
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a Kubernetes quantity, such as 500m, 512Mi or 1G (without a B)
                            rule: string(self).matches('^ *[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)? *$')
                        description: 'The most that the container may use, such as memory: 1Gi.'
                        maxProperties: 32
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 64
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a Kubernetes quantity, such as 500m, 512Mi or 1G (without a B)
                            rule: string(self).matches('^ *[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)? *$')
                        description: 'The resources to reserve for the container, such as cpu: 100m.'
                        maxProperties: 32
                        type: object
                    type: object
                  tolerations:
                    description: The tolerations of the worker Pods.
                    items:
                      description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                          minimum: -9007199254740992
                          maximum: 9007199254740992
                        value:
                          description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    nullable: true
                    type: array
                  topologySpreadConstraints:
                    description: The topology spread constraints of the worker Pods.
                    items:
                      description: TopologySpreadConstraint specifies how to spread matching pods among the given topology.
                      properties:
                        labelSelector:
                          description: LabelSelector is used to find matching pods. Pods that match this label selector are counted to determine the number of pods in their corresponding topology domain.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                              items:
                                description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                        matchLabelKeys:
                          description: |-
                            MatchLabelKeys is a set of pod label keys to select the pods over which spreading will be calculated. The keys are used to lookup values from the incoming pod labels, those key-value labels are ANDed with labelSelector to select the group of existing pods over which spreading will be calculated for the incoming pod. The same key is forbidden to exist in both MatchLabelKeys and LabelSelector. MatchLabelKeys cannot be set when LabelSelector isn't set. Keys that don't exist in the incoming pod labels will be ignored. A null or empty list means only match against labelSelector.

                            This is a beta field and requires the MatchLabelKeysInPodTopologySpread feature gate to be enabled (enabled by default).
                          items:
                            type: string
                          type: array
                        maxSkew:
                          description: 'MaxSkew describes the degree to which pods may be unevenly distributed. When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference between the number of matching pods in the target topology and the global minimum. The global minimum is the minimum number of matching pods in an eligible domain or zero if the number of eligible domains is less than MinDomains. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 2/2/1: In this case, the global minimum is 1. | zone1 | zone2 | zone3 | |  P P  |  P P  |   P   | - if MaxSkew is 1, incoming pod can only be scheduled to zone3 to become 2/2/2; scheduling it onto zone1(zone2) would make the ActualSkew(3-1) on zone1(zone2) violate MaxSkew(1). - if MaxSkew is 2, incoming pod can be scheduled onto any zone. When `whenUnsatisfiable=ScheduleAnyway`, it is used to give higher precedence to topologies that satisfy it. It''s a required field. Default value is 1 and 0 is not allowed.'
                          format: int32
                          type: integer
                          minimum: -2147483647
                          maximum: 2147483647
                        minDomains:
                          description: |-
                            MinDomains indicates a minimum number of eligible domains. When the number of eligible domains with matching topology keys is less than minDomains, Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed. And when the number of eligible domains with matching topology keys equals or greater than minDomains, this value has no effect on scheduling. As a result, when the number of eligible domains is less than minDomains, scheduler won't schedule more than maxSkew Pods to those domains. If value is nil, the constraint behaves as if MinDomains is equal to 1. Valid values are integers greater than 0. When value is not nil, WhenUnsatisfiable must be DoNotSchedule.

                            For example, in a 3-zone cluster, MaxSkew is set to 2, MinDomains is set to 5 and pods with the same labelSelector spread as 2/2/2: | zone1 | zone2 | zone3 | |  P P  |  P P  |  P P  | The number of domains is less than 5(MinDomains), so "global minimum" is treated as 0. In this situation, new pod with the same labelSelector cannot be scheduled, because computed skew will be 3(3 - 0) if new Pod is scheduled to any of the three zones, it will violate MaxSkew.
                          format: int32
                          type: integer
                          minimum: -2147483647
                          maximum: 2147483647
                        nodeAffinityPolicy:
                          description: |-
                            NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector when calculating pod topology spread skew. Options are: - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations. - Ignore: nodeAffinity/nodeSelector are ignored. All nodes are included in the calculations.

                            If this value is nil, the behavior is equivalent to the Honor policy.
                          type: string
                        nodeTaintsPolicy:
                          description: |-
                            NodeTaintsPolicy indicates how we will treat node taints when calculating pod topology spread skew. Options are: - Honor: nodes without taints, along with tainted nodes for which the incoming pod has a toleration, are included. - Ignore: node taints are ignored. All nodes are included.

                            If this value is nil, the behavior is equivalent to the Ignore policy.
                          type: string
                        topologyKey:
                          description: TopologyKey is the key of node labels. Nodes that have a label with this key and identical values are considered to be in the same topology. We consider each <key, value> as a "bucket", and try to put balanced number of pods into each bucket. We define a domain as a particular instance of a topology. Also, we define an eligible domain as a domain whose nodes meet the requirements of nodeAffinityPolicy and nodeTaintsPolicy. e.g. If TopologyKey is "kubernetes.io/hostname", each Node is a domain of that topology. And, if TopologyKey is "topology.kubernetes.io/zone", each zone is a domain of that topology. It's a required field.
                          type: string
                        whenUnsatisfiable:
                          description: |-
                            WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy the spread constraint. - DoNotSchedule (default) tells the scheduler not to schedule it. - ScheduleAnyway tells the scheduler to schedule the pod in any location,
                              but giving higher precedence to topologies that would help reduce the
                              skew.
                            A constraint is considered "Unsatisfiable" for an incoming pod if and only if every possible node assignment for that pod would violate "MaxSkew" on some topology. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 3/1/1: | zone1 | zone2 | zone3 | | P P P |   P   |   P   | If WhenUnsatisfiable is set to DoNotSchedule, incoming pod can only be scheduled to zone2(zone3) to become 3/2/1(3/1/2) as ActualSkew(2-1) on zone2(zone3) satisfies MaxSkew(1). In other words, the cluster can still be imbalanced, but scheduler won't make it *more* imbalanced. It's a required field.
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    nullable: true
                    type: array
                type: object
            required:
            - source
            - tables
            - target
            type: object
            x-kubernetes-validations:
            - message: id cannot be changed
              rule: has(self.id) == has(oldSelf.id) && (!has(self.id) || self.id == oldSelf.id)
            - message: a cutover cannot be undone
              rule: '!has(oldSelf.cutover) || !oldSelf.cutover || has(self.cutover) && self.cutover'
            - message: reverse has to be set before the cutover
              rule: '!has(oldSelf.cutover) || !oldSelf.cutover || !has(self.reverse) || !self.reverse || has(oldSelf.reverse) && oldSelf.reverse'
            - message: 'rollback needs cutover: true and reverse: true'
              rule: '!has(self.rollback) || !self.rollback || has(self.reverse) && self.reverse && has(self.cutover) && self.cutover'
            - message: a rollback cannot be undone
              rule: '!has(oldSelf.rollback) || !oldSelf.rollback || has(self.rollback) && self.rollback'
          status:
            default:
              observedGeneration: -1
            description: What the pipeline is doing, as last reported by its worker.
            nullable: true
            properties:
              conditions:
                description: |-
                  Ready: the worker is running the current spec. Reconciling: the worker is starting or
                  retrying. Stalled: the pipeline has stopped until someone applies the fix in the message.
                  Synced: every table has been copied, and every view built. CaughtUp: the lag is within health.maxLag. SlotHealthy:
                  the source keeps the WAL or binlog that the pipeline needs. WorkersHealthy: no worker Pod is
                  failing. Completed: the cutover is done (present only once spec.cutover is true).
                  RolledBack: the rollback is done (present only once spec.rollback is true).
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
                      minimum: -9007199254740992
                      maximum: 9007199254740992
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
              lagSeconds:
                description: How many seconds the target is behind the source. Present only while changes are streaming.
                format: int64
                nullable: true
                type: integer
                minimum: -9007199254740992
                maximum: 9007199254740992
              lastHandledResync:
                description: The latest value of the penstock.dev/resync annotation for which a resync has started.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
                minimum: -9007199254740992
                maximum: 9007199254740992
              retainedLogBytes:
                description: How many bytes of WAL a PostgreSQL source retains for the replication slot.
                format: int64
                nullable: true
                type: integer
                minimum: -9007199254740992
                maximum: 9007199254740992
              safeLogBytes:
                description: |-
                  How many more bytes of WAL a PostgreSQL source can write before it invalidates the
                  replication slot. Absent if there is no limit.
                format: int64
                nullable: true
                type: integer
                minimum: -9007199254740992
                maximum: 9007199254740992
              safeLogSeconds:
                description: |-
                  How many more seconds a MySQL source will keep the oldest change in its binlog that the
                  target does not have yet.
                format: int64
                nullable: true
                type: integer
                minimum: -9007199254740992
                maximum: 9007199254740992
              skippedTables:
                description: Tables that a wildcard matches but that cannot be replicated. At most 50 are listed.
                items:
                  properties:
                    message:
                      description: What is wrong with the table, and how to fix it.
                      type: string
                    name:
                      description: The source table.
                      type: string
                    reason:
                      description: Why the table is skipped. The reasons are the same as those of the Stalled condition.
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              slot:
                description: |-
                  The name of the pipeline's replication slot and publication on a PostgreSQL source. Nothing
                  of this name is created on a MySQL source.
                nullable: true
                type: string
              tables:
                description: The phase and progress of each replicated table.
                items:
                  properties:
                    message:
                      description: What stands in the table's way, and how to fix it. At most 50 tables have a message.
                      nullable: true
                      type: string
                    name:
                      description: The source table.
                      type: string
                    percent:
                      description: |-
                        How much of the table the current phase has read, based on the database's estimate of the
                        table's size.
                      format: int32
                      type: integer
                      minimum: -2147483647
                      maximum: 2147483647
                    phase:
                      description: |-
                        The phase of the table's initial copy or resync. Copying: source rows are being written to
                        the target. Pruning: extra rows are being deleted, if the target table already had rows.
                        CatchingUp: changes made during the copy or a schema change are being applied. Building:
                        indexes and constraints are being added, under createTables: Complete. Synced: the
                        copy is complete. Waiting: another session has the table locked. Suspended: the table has a
                        problem, and onTableError is SuspendTable.
                      enum:
                      - Copying
                      - Pruning
                      - CatchingUp
                      - Building
                      - Synced
                      - Waiting
                      - Suspended
                      type: string
                    reason:
                      description: |-
                        Why the table is Waiting or Suspended. The reasons are the same as those of the Ready
                        condition.
                      nullable: true
                      type: string
                    rowsCopied:
                      description: How many rows the initial copy or the latest resync has written.
                      format: int64
                      type: integer
                      minimum: -9007199254740992
                      maximum: 9007199254740992
                    rowsPruned:
                      description: How many extra rows the latest resync has deleted from the target table.
                      format: int64
                      type: integer
                      minimum: -9007199254740992
                      maximum: 9007199254740992
                    target:
                      description: The target table.
                      type: string
                    valuesNulled:
                      description: |-
                        How many values were replaced with NULL because of onInvalid: SetNull, since the initial
                        copy or the latest resync began.
                      format: int64
                      type: integer
                      minimum: -9007199254740992
                      maximum: 9007199254740992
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
              views:
                description: The phase and mode of each view.
                items:
                  properties:
                    message:
                      description: What stands in the view's way, and how to fix it.
                      nullable: true
                      type: string
                    mode:
                      description: How the view is kept current. Absent until the target has accepted its query.
                      enum:
                      - Incremental
                      - Full
                      - null
                      nullable: true
                      type: string
                    modeReason:
                      description: Why the view has this mode.
                      nullable: true
                      type: string
                    name:
                      description: The view's name, as the spec has it.
                      type: string
                    phase:
                      description: |-
                        Pending: the tables that the view reads are not synced yet. Building: the view is being
                        computed. Synced: the view is being kept current. Suspended: the view has a problem, and
                        onTableError is SuspendTable.
                      enum:
                      - Pending
                      - Building
                      - Synced
                      - Suspended
                      type: string
                    reason:
                      description: Why the view is not being built. The reasons are the same as those of the Ready condition.
                      nullable: true
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              warnings:
                description: |-
                  Data that is left out, and other risks. Warnings do not stop the pipeline. At most 50 are
                  listed.
                items:
                  properties:
                    message:
                      description: What was found, and how to fix it.
                      type: string
                    reason:
                      description: The kind of warning, such as WildcardUnmatched.
                      type: string
                  required:
                  - message
                  - reason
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
