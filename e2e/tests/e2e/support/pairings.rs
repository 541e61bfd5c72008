//! Macros that take a list of functions of an `AnyPair`, and make one test of each function for each
//! pairing of a source engine with a target engine.

/// For the long suites. `make test` runs them between PostgreSQL servers, and `make matrix` in the other pairings.
/// After `with_mysql`, `make test` runs them between MySQL servers too.
macro_rules! for_each_pairing {
    ($behaviours:tt) => {
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_mysql_to_mysql, Mysql, Mysql, $behaviours);
        for_each_pairing!(others, $behaviours);
    };
    (with_mysql, $behaviours:tt) => {
        for_pairing!(mysql_to_mysql, Mysql, Mysql, $behaviours);
        for_each_pairing!(others, $behaviours);
    };
    (others, $behaviours:tt) => {
        for_pairing!(postgres_to_postgres, Postgres, Postgres, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_postgres_to_mariadb, Postgres, Mariadb, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_mariadb_to_postgres, Mariadb, Postgres, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_postgres_to_mysql, Postgres, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_mysql_to_postgres, Mysql, Postgres, $behaviours);
    };
}

/// The pairings that have MySQL or MariaDB as the source, the target or both. `make test` leaves the
/// MariaDB target to `make matrix`.
macro_rules! for_each_mysql_pairing {
    ($behaviours:tt) => {
        for_pairing!(postgres_to_mysql, Postgres, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_postgres_to_mariadb, Postgres, Mariadb, $behaviours);
        for_pairing!(stock_mysql_to_postgres, Mysql.stock_source, Postgres, $behaviours);
        for_pairing!(mysql_to_mysql, Mysql, Mysql, $behaviours);
        for_pairing!(mariadb_to_postgres, Mariadb, Postgres, $behaviours);
    };
}

/// The same pairings, for the suite that `make matrix` runs on every version. `make test` runs the two that
/// cross between PostgreSQL and MySQL.
macro_rules! for_each_mysql_pairing_in_the_matrix {
    ($behaviours:tt) => {
        for_pairing!(postgres_to_mysql, Postgres, Mysql, $behaviours);
        for_pairing!(stock_mysql_to_postgres, Mysql.stock_source, Postgres, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_postgres_to_mariadb, Postgres, Mariadb, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(mysql_to_mysql, Mysql, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(mariadb_to_postgres, Mariadb, Postgres, $behaviours);
    };
}

/// For behaviour that depends on one side only: each engine is the source once and the target once.
/// `make test` runs the first of the three, and `make matrix` the others.
macro_rules! for_each_engine {
    ($behaviours:tt) => {
        for_pairing!(from_postgres_to_mysql, Postgres, Mysql, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_from_mysql_to_mariadb, Mysql, Mariadb, $behaviours);
        #[cfg(feature = "every-pairing")]
        for_pairing!(also_from_mariadb_to_postgres, Mariadb, Postgres, $behaviours);
    };
}

/// Makes the module `$name`, with the tests of one pairing.
macro_rules! for_pairing {
    ($name:ident, $source:ident, $target:ident, $behaviours:tt) => {
        for_pairing!($name, $source.source, $target, $behaviours);
    };
    ($name:ident, $source:ident.$database:ident, $target:ident, [$($behaviour:ident,)*]) => {
        mod $name {
            use penstock_e2e::{Engine, Link};
            $(#[test]
            fn $behaviour() {
                super::$behaviour(Link::join(Engine::$source.$database(), Engine::$target.target(), "", crate::support::TABLE_T));
            })*
        }
    };
}
