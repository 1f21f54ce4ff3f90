//! A report as plain text, with the lines that it is about.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::domain::names::{Finding, Report, Rule, Severity};
use crate::hcl::Tree;

/// A generated file may be one long line.
const MAX_QUOTED_BYTES: usize = 500;

pub fn render_text(root: &Path, report: &Report) -> String {
    render_text_from(root, report, str::to_owned)
}

/// `shown_as` gives the name to print for a file.
pub fn render_text_from(root: &Path, report: &Report, shown_as: impl Fn(&str) -> String) -> String {
    let tree = Tree::confined(root).ok();
    let mut text = String::new();
    for findings in report.findings.chunk_by(|a, b| a.file == b.file) {
        let file = &findings[0].file;
        let source = tree.as_ref().and_then(|tree| tree.read(file).ok());
        for finding in findings {
            // Only a name's own line is quoted: a broken line or a module's source may hold a secret.
            let quotable = finding.rule != Rule::UnreadableFile && finding.argument != "source";
            let line = source.as_ref().and_then(|source| source.line(finding.line));
            text +=
                &diagnostic(finding, &shown_as(file), line.filter(|line| quotable && line.len() <= MAX_QUOTED_BYTES));
            text += "\n\n";
        }
    }
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (errors, warnings) = (counted(report.error_count(), "error"), counted(report.warning_count(), "warning"));
    format!("{text}Checked names in {}: {errors}, {warnings}.\n", counted(report.files.len(), "file"))
}

fn diagnostic(finding: &Finding, path: &str, line: Option<&str>) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let group = Group::with_title(level.primary_title(&finding.message).id(finding.rule.to_string()));
    let start = line.and_then(|line| Some(line.char_indices().nth(finding.column.checked_sub(1)?)?.0));
    let group = match line.zip(start) {
        Some((line, start)) => {
            let mark = AnnotationKind::Primary.span(start..line.trim_end().len().max(start)).label(&finding.address);
            group.element(Snippet::source(line).line_start(finding.line).path(path).annotation(mark))
        }
        None => group
            .element(Origin::path(path).line(finding.line).char_column(finding.column))
            .elements((!finding.address.is_empty()).then(|| Level::NOTE.message(format!("in {}", finding.address)))),
    };
    Renderer::plain().render(&[group.elements(help(finding.rule).map(|help| Level::HELP.message(help)))])
}

fn help(rule: Rule) -> Option<&'static str> {
    match rule {
        Rule::UnprefixedName => Some("start the name with the prefix; renaming a deployed resource replaces it"),
        Rule::PrefixNotFirst => Some("move the prefix to the front; renaming a deployed resource replaces it"),
        Rule::UnprovenName => Some("look at the name in the plan before approving it"),
        Rule::PrefixVariable => Some("declare it as a string, or set `variable` under [names] in plangate.toml"),
        Rule::UnreadableFile => None,
    }
}
