//! `edgetide score`.

use std::path::PathBuf;

use clap::Args;

use super::delivery::Delivery;
use crate::error::Result;
use crate::{Control, Scoring};

/// Evaluate the scores that an outside model gave to a candidates file
#[derive(Args)]
pub(super) struct Score {
    /// A table, or a folder of tables, with the columns candidate and score: one row for each candidate, in any order
    scores: PathBuf,
    /// The file that `edgetide candidates` wrote, with its labels beside it
    #[arg(long, value_name = "FILE")]
    candidates: PathBuf,
    /// The model's name in the report [default: the name of the scores' file]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    delivery: Delivery,
}

impl Score {
    pub fn run(self, control: &Control) -> Result<()> {
        let scoring = Scoring::new(&self.scores, &self.candidates).control(control.clone());
        let scoring = self.name.iter().fold(scoring, |scoring, name| scoring.name(name));

        let mut delivering = self.delivery.begin(&[])?;
        delivering.add(&scoring.detail(delivering.detail()).run()?, "")?;
        if self.delivery.pictures.show_the_data() {
            delivering.comparison.find_profiles(control)?;
        }
        self.delivery.pictures.write(&delivering.comparison)
    }
}
