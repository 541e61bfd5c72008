//! Makes one test of a behaviour for each pairing of databases.

/// For the long suites. `make test` leaves the pairings of different databases to `make matrix`.
macro_rules! for_each_pairing {
    ($behaviours:tt) => {
        between!(postgres_to_postgres, Postgres, Postgres, $behaviours);
        between!(mysql_to_mysql, Mysql, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        between!(also_postgres_to_mariadb, Postgres, Mariadb, $behaviours);
        #[cfg(feature = "every-pairing")]
        between!(also_mariadb_to_postgres, Mariadb, Postgres, $behaviours);
        #[cfg(feature = "every-pairing")]
        between!(also_postgres_to_mysql, Postgres, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        between!(also_mysql_to_postgres, Mysql, Postgres, $behaviours);
    };
}

macro_rules! with_mysql_at_an_end {
    ($behaviours:tt) => {
        between!(postgres_to_mysql, Postgres, Mysql, $behaviours);
        between!(postgres_to_mariadb, Postgres, Mariadb, $behaviours);
        between!(mysql_to_postgres, Mysql, Postgres, $behaviours);
        between!(mysql_to_mysql, Mysql, Mysql, $behaviours);
        between!(mariadb_to_postgres, Mariadb, Postgres, $behaviours);
    };
}

/// For what the source and the target each do by themselves: every database is once at each end.
macro_rules! round_the_databases {
    ($behaviours:tt) => {
        between!(from_postgres_to_mysql, Postgres, Mysql, $behaviours);
        between!(from_mysql_to_mariadb, Mysql, Mariadb, $behaviours);
        between!(from_mariadb_to_postgres, Mariadb, Postgres, $behaviours);
    };
}

macro_rules! between {
    ($name:ident, $source:ident, $target:ident, [$($behaviour:ident,)*]) => {
        mod $name {
            use penstock_e2e::{Engine, Link};
            $(#[test]
            fn $behaviour() {
                super::$behaviour(Link::join(Engine::$source.source(), Engine::$target.target(), "", crate::T));
            })*
        }
    };
}
