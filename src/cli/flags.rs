//! Commands that take only some of the [`Options`].

use clap::{Arg, Args, Command, ValueHint};

use crate::Options;
use crate::error::{Result, refuse};
use crate::models::registry;
use crate::plan::{Negatives, presets};

/// Hides the flags that do not apply.
pub(super) fn only(applies: fn(&Arg) -> bool) -> impl FnMut(Arg) -> Arg {
    move |flag| {
        let is_hidden = flag.is_hide_set() || !applies(&flag);
        flag.hide(is_hidden)
    }
}

/// The same commands without their hidden flags, which a shell would offer, and with the names that `--model` and its like take.
pub(super) fn for_completion(command: Command) -> Command {
    let named = |flag: &Arg| {
        let names = match flag.get_id().as_str() {
            "model" => registry::names(),
            "negatives" => Negatives::NAMES.to_vec(),
            "dataflow" => presets(),
            "holdout" => return flag.clone().value_hint(ValueHint::FilePath),
            _ => return flag.clone(),
        };
        flag.clone().value_parser(names)
    };
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_set()).map(named);
    let bare = Command::new(command.get_name().to_owned()).about(command.get_about().cloned().unwrap_or_default());
    bare.args(shown).subcommands(command.get_subcommands().cloned().map(for_completion))
}

/// A flag that would have no effect is an error.
pub(super) fn refuse_others(options: &Options, applies: fn(&Arg) -> bool, command: &str) -> Result<()> {
    let (all, given) = (Options::augment_args(Command::new("")), serde_json::to_value(options).unwrap_or_default());
    match all
        .get_arguments()
        .filter(|flag| !applies(flag))
        .filter_map(Arg::get_long)
        .find(|name| given.get(name).is_some())
    {
        Some(name) => refuse!("--{name} has no meaning for `{command}`; drop it"),
        None => Ok(()),
    }
}
