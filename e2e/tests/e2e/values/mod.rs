//! Values of every type arrive exactly, or stall the pipeline.

#[cfg(feature = "every-pairing")]
mod charsets;
#[cfg(feature = "every-pairing")]
mod extensions;
mod mysql_types;
mod postgres_types;
mod server_differences;
