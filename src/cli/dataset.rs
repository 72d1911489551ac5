//! `edgetide dataset`.

use std::path::PathBuf;

use clap::{Arg, Subcommand};

use super::{flags, terminal};
use crate::control::Control;
use crate::error::{Result, refuse};
use crate::io::generate::Recipe;
use crate::io::refuse_overwrite;
use crate::io::{catalogue, convert};
use crate::plan::Options;
use crate::report::{grouped, table};

fn converts(flag: &Arg) -> bool {
    let id = flag.get_id().as_str();
    flag.get_help_heading() == Some("Input") && !["undirected", "nodes"].contains(&id)
        || ["events", "out", "bare"].contains(&id)
}

/// Public, synthetic and converted data
#[derive(Subcommand)]
pub(super) enum Dataset {
    /// List the public data sets, or describe one
    List {
        /// Show this one's source, credit and files
        name: Option<String>,
    },
    /// Download a public data set into the cache as Parquet, and print its files
    ///
    /// The cache is the folder that EDGETIDE_CACHE names, or else edgetide in the user's cache folder.
    Fetch {
        /// A name from `dataset list`
        name: String,
        /// Take the publisher's file from this address or path instead, even if the set is cached
        #[arg(long, value_name = "URL|FILE")]
        from: Option<String>,
    },
    /// Write a synthetic stream with hubs, repeats, replies and communities
    Generate {
        /// The file to write: .parquet, .arrow or .csv
        out: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        recipe: Recipe,
    },
    /// Rewrite any input in time order under the usual column names; as Parquet it then streams
    #[command(mut_args = flags::only(converts))]
    Convert {
        #[command(flatten)]
        options: Box<Options>,
        /// The file to write: .parquet, .arrow or .csv
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Leave out weights, labels and features
        #[arg(long)]
        bare: bool,
    },
}

impl Dataset {
    pub fn run(self, control: &Control) -> Result<()> {
        match self {
            Self::List { name: None } => {
                let row = |entry: &catalogue::Entry| {
                    vec![
                        entry.name.clone(),
                        entry.about.clone(),
                        if entry.is_cached() { "yes" } else { "" }.into(),
                        grouped(entry.events as u64),
                    ]
                };
                let header = ["name", "about", "cached", "events"].map(String::from).into();
                terminal::print(|out| writeln!(out, "{}", table(header, 3, catalogue::entries().iter().map(row))))
            }
            Self::List { name: Some(name) } => {
                let entry = catalogue::find(&name)?;
                let catalogue::Entry { name, about, credit, source, url, .. } = entry;
                let (events, cached) = (
                    grouped(entry.events as u64),
                    if entry.is_cached() { entry.path()?.display().to_string() } else { "no".into() },
                );
                terminal::print(|out| {
                    writeln!(
                        out,
                        "{name}: {about}\nevents:   {events}\ncredit:   {credit}\nsource:   {source}\ndownload: {url}\ncached:   {cached}"
                    )
                })
            }
            Self::Fetch { name, from } => {
                let entry = catalogue::find(&name)?;
                if from.is_some() || !entry.is_cached() {
                    entry.fetch(from.as_ref().unwrap_or(&entry.url), control)?;
                }
                terminal::note(format_args!("the data is by {}; see {} for its terms", entry.credit, entry.source));
                let paths = [vec![entry.path()?], entry.extra_paths()?].concat();
                terminal::print(|out| paths.iter().try_for_each(|path| writeln!(out, "{}", path.display())))
            }
            // The file stands where every other command takes the user's own events.
            Self::Generate { out, replace: false, .. }
                if out.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) =>
            {
                refuse!("{} exists, and would be lost; write to another name, or pass --replace", out.display())
            }
            Self::Generate { out, recipe, .. } => recipe.write(&out, control),
            Self::Convert { options, out, bare } => {
                flags::refuse_others(&options, converts, "dataset convert")?;
                options.check_single()?;
                refuse_overwrite(&options.events, &out)?;
                let converted = convert(&options, &out, !bare, control)?;
                converted.output.commit()?;
                converted.warnings.iter().for_each(terminal::note);
                let events = grouped(converted.events as u64);
                terminal::print(|stdout| {
                    writeln!(stdout, "{}: {events} events from the columns {}", out.display(), converted.columns)
                })
            }
        }
    }
}
