//! The command line. Each command parses its flags, calls the library and prints.

mod candidates;
mod dataset;
mod delivery;
mod eval;
mod flags;
mod graph;
mod pictures;
pub(crate) mod predict;
pub(crate) mod profile;
mod report;
mod score;
mod stream;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::control::Control;
use crate::error::{Error, Result, contain};

/// Exact, exhaustive evaluation of link predictors on streams of edge events
#[derive(Parser)]
#[command(
    name = "edgetide",
    bin_name = "edgetide",
    version,
    max_term_width = 110,
    after_help = "Start with:  edgetide eval events.parquet"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Eval(Box<eval::Eval>),
    Stream(Box<stream::Command>),
    Candidates(Box<candidates::List>),
    Score(score::Score),
    Predict(Box<predict::Command>),
    Profile(Box<profile::Command>),
    Report(report::Command),
    Graph(Box<graph::Command>),
    #[command(subcommand)]
    Dataset(dataset::Dataset),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Examples:
  source <(edgetide completions bash)
  edgetide completions zsh > ~/.zfunc/_edgetide
  edgetide completions fish > ~/.config/fish/completions/edgetide.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, control: &Control) -> Result<()> {
        match self {
            Self::Eval(eval) => eval.run(control),
            Self::Stream(stream) => stream.run(control),
            Self::Candidates(list) => list.run(control),
            Self::Score(score) => score.run(control),
            Self::Predict(predict) => predict.run(control),
            Self::Profile(profile) => profile.run(control),
            Self::Report(report) => report.run(control),
            Self::Graph(graph) => graph.run(control),
            Self::Dataset(dataset) => dataset.run(control),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut flags::for_completion(Cli::command()), "edgetide", &mut script);
                terminal::print(|out| out.write_all(&script))
            }
        }
    }
}

/// Runs a command line, whose first item is the program's name, and gives its exit status:
/// 0 for success, 2 for bad options, 130 if interrupted and 1 for any other failure.
///
/// It takes over the process's panic hook and its handlers for Ctrl-C and termination.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    // A panic comes back as an error with its message, so its own printing is only for debugging.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = terminal::supervise(move |control| {
        contain(|| cli.command.run(control)).unwrap_or_else(|panic| Err(Error::Worker(panic)))
    });
    let Err(error) = outcome else { return 0 };
    terminal::say(format_args!("error: {error}"));
    match error {
        Error::Plan(_) => 2,
        Error::Interrupted => 130,
        _ => 1,
    }
}
