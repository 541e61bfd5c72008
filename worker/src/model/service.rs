//! The managed database services. None of them allows `ALTER SYSTEM` or `SET PERSIST`, so a fix has to
//! say what to do there instead.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Rds,
    Aurora,
    CloudSql,
    Azure,
    Neon,
    Supabase,
}

impl Service {
    pub fn is_amazon(self) -> bool {
        matches!(self, Self::Rds | Self::Aurora)
    }

    /// Returns a sentence that says how to give a server setting a value.
    pub fn how_to_set(self, name: &str, value: &str) -> String {
        match self {
            Self::Rds => format!("Set {name} to {value} in the instance's DB parameter group."),
            Self::Aurora => format!("Set {name} to {value} in the DB cluster parameter group."),
            Self::CloudSql => format!("Set the instance's database flag {name} to {value}."),
            Self::Azure => {
                format!("Set {name} to {value} in the Azure portal, under Server parameters.")
            }
            Self::Neon => format!("Ask Neon's support to set {name} to {value}."),
            Self::Supabase => {
                format!("Set {name} to {value} with the command supabase postgres-config update.")
            }
        }
    }

    /// Like [`Self::how_to_set`], for a setting that the server reads only when it starts.
    pub fn how_to_set_at_start(self, name: &str, value: &str) -> String {
        format!("{} That needs a restart of the server.", self.how_to_set(name, value))
    }
}
