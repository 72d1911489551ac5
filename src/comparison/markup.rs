//! Tables as text, Markdown and LaTeX, and keeping users' names inert in each.

use std::collections::HashSet;
use std::path::Path;

const LONGEST_SLUG_PART: usize = 40;

pub(super) struct Table {
    pub title: String,
    pub header: Vec<String>,
    /// The columns after these hold numbers.
    pub text_columns: usize,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone)]
pub(super) struct Cell {
    pub text: String,
    pub is_best: bool,
}

impl Cell {
    pub fn plain(text: String) -> Self {
        Self { text, is_best: false }
    }
}

/// Spells out the characters that would end a line, steer a terminal, reorder text or spoil XML.
pub(super) fn printable(text: &str) -> String {
    let steers = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
    };
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Shortens a name in its middle, since names often differ at their ends.
pub(super) fn clip(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.into();
    }
    let (head, tail) = (most / 2, most.saturating_sub(1) / 2);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

/// What to call the data set at a path.
pub(crate) fn name_of(path: &Path) -> String {
    let is_compressed = path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
    let path = if is_compressed { path.with_extension("") } else { path.to_owned() };
    match path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy() {
        name if name == "-" => "standard input".into(),
        name => printable(&name),
    }
}

/// A safe file name for each list of names, no two alike.
pub(crate) fn distinct_slugs(lists: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let slug = |name: &String| {
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let whole = words.join("-").to_lowercase();
        whole[..whole.floor_char_boundary(LONGEST_SLUG_PART)].to_owned()
    };
    let mut taken = HashSet::new();
    let distinct = |names: Vec<String>| {
        let parts: Vec<_> = names.iter().map(slug).filter(|part| !part.is_empty()).collect();
        let stem = if parts.is_empty() { "events".into() } else { parts.join("-") };
        let mut tries = (1..).map(|copy| if copy == 1 { stem.clone() } else { format!("{stem}-{copy}") });
        tries.find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    lists.map(distinct).collect()
}

/// An apostrophe keeps a spreadsheet from running a name.
pub(super) fn spreadsheet_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

fn document(
    tables: &[Table],
    notes: &[String],
    table: impl Fn(&Table) -> String,
    note: impl Fn(&str) -> String,
) -> String {
    tables.iter().map(table).chain(notes.iter().map(|text| note(text))).collect::<Vec<_>>().join("\n")
}

pub(super) fn text(tables: &[Table], notes: &[String]) -> String {
    let table = |table: &Table| {
        let rows = table.rows.iter().map(|row| row.iter().map(|cell| cell.text.clone()).collect());
        format!("{}\n\n{}\n", table.title, crate::report::table(table.header.clone(), table.text_columns, rows))
    };
    document(tables, notes, table, |note| format!("Note: {note}\n"))
}

pub(super) fn markdown(tables: &[Table], notes: &[String]) -> String {
    let escape = |text: &str| -> String {
        text.chars().flat_map(|c| [r"\`*_[]<>|~&$#!".contains(c).then_some('\\'), Some(c)]).flatten().collect()
    };
    let cell = |cell: &Cell| if cell.is_best { format!("**{}**", escape(&cell.text)) } else { escape(&cell.text) };
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let table = |table: &Table| {
        let rule = (0..table.header.len()).map(|at| if at < table.text_columns { "---" } else { "---:" }.into());
        let head = line(table.header.iter().map(|name| escape(name)).collect()) + &line(rule.collect());
        let body: String = table.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect();
        format!("### {}\n\n{head}{body}", escape(&table.title))
    };
    document(tables, notes, table, |note| format!("Note: {}\n", escape(note)))
}

fn escape_latex(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '±' => r"$\pm$".into(),
        '"' => r"\texttt{\char34}".into(),
        '{' | '}' | '$' | '&' | '#' | '_' | '%' => format!("\\{c}"),
        // These would join the line break before them, or make a ligature.
        '[' | ']' | '*' | '`' => format!("{{{c}}}"),
        _ => String::from(c),
    };
    text.chars().map(escape).collect::<String>().replace("--", "-{}-")
}

pub(super) fn latex(tables: &[Table], notes: &[String]) -> String {
    let cell = |cell: &Cell| {
        if cell.is_best { format!(r"\textbf{{{}}}", escape_latex(&cell.text)) } else { escape_latex(&cell.text) }
    };
    let line = |cells: Vec<String>| cells.join(" & ") + " \\\\\n";
    let table = |table: &Table| {
        let columns: String =
            (0..table.header.len()).map(|at| if at < table.text_columns { 'l' } else { 'r' }).collect();
        let head = line(table.header.iter().map(|name| escape_latex(name)).collect());
        let body: String = table.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect();
        let caption = escape_latex(&table.title);
        format!(
            r"\begin{{table}}
\centering
\caption{{{caption}}}
\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{\begin{{tabular}}{{{columns}}}
\toprule
{head}\midrule
{body}\bottomrule
\end{{tabular}}}}
\end{{table}}
"
        )
    };
    let body = document(tables, notes, table, |note| format!("% Note: {note}\n"));
    format!(
        "% These tables need \\usepackage{{booktabs, graphicx}}. Names in other scripts than Latin need XeLaTeX or LuaLaTeX, and a font.\n\n{body}"
    )
}
