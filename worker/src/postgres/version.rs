//! The PostgreSQL versions that Penstock tells apart, numbered as in `server_version_num`.

pub const OLDEST_SUPPORTED: i32 = 12_00_00;

/// The first version that can publish a partitioned table.
pub const PUBLISHES_PARTITIONED: i32 = 13_00_00;

/// The first version whose replication stream can carry values in binary.
pub const BINARY_STREAM: i32 = 14_00_00;

/// The first version that can scan a range of pages.
pub const SCANS_PAGE_RANGES: i32 = 14_00_00;
/// The first version with the MERGE statement.
pub const MERGE: i32 = 15_00_00;

/// The first version in which a publication can list a whole schema.
pub const PUBLISHES_SCHEMAS: i32 = 15_00_00;

/// The first version that can synchronize a replication slot to a standby.
pub const FAILOVER_SLOTS: i32 = 17_00_00;

/// The first version that publishes stored generated columns, and that has virtual ones.
pub const PUBLISHES_GENERATED: i32 = 18_00_00;
/// The first version with `gen_random_uuid` built in.
pub const RANDOM_UUIDS: i32 = 13_00_00;
/// The first version with virtual generated columns.
pub const VIRTUAL_COLUMNS: i32 = 18_00_00;
/// The first version in which LIKE works under a nondeterministic collation.
pub const LIKE_IGNORES_CASE: i32 = 18_00_00;
