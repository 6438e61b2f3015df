version: "2"
sql:
  - engine: postgresql
    schema: [migrations, sql/migrate.sql]
    queries: sql
    gen:
      go:
        package: db
        out: db
        sql_package: pgx/v5
        omit_unused_structs: true
        omit_sqlc_version: true
        emit_pointers_for_null_types: true
        overrides:
          - db_type: timestamptz
            go_type: time.Time
          - db_type: pg_catalog.timestamptz
            go_type: time.Time
          - db_type: timestamptz
            nullable: true
            go_type: { import: time, type: Time, pointer: true }
          - db_type: pg_catalog.timestamptz
            nullable: true
            go_type: { import: time, type: Time, pointer: true }
