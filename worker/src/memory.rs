//! Has the allocator and the MySQL driver give back free memory soon, and that of a very large row at once.

// The C library's allocator keeps such memory for long, and is slower. The unit tests have one that counts.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A free block of this size is returned to the operating system without delay.
const LARGE_BLOCK_KIB: i64 = 8 << 10;

/// Smaller blocks are kept for reuse for about this long. With no delay at all, a backlog is slower.
const PURGE_DELAY_MILLISECONDS: i64 = 10;

/// The driver keeps 128 buffers, and by default lets each stay at 4 MiB. Only its environment can change that.
const MYSQL_DRIVER_VARIABLES: &str = "MYSQL_ASYNC_BUFFER_SIZE_CAP=65536";

/// It changes the environment, so it has to run before any other thread starts.
pub fn configure() {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, LARGE_BLOCK_KIB);
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    dotenvy::from_read(MYSQL_DRIVER_VARIABLES.as_bytes()).expect("the text is well formed");
}
