//! Turns evaluated names into findings.

use super::Request;
use super::eval::{Piece, Text, Verdict};
use super::walk::{Claim, ClosedModule, Name};
use crate::domain::names::{Finding, Rule};
use crate::hcl::{Module, Place, Unreadable};

const MAX_SHOWN_CHARACTERS: usize = 90;

/// `unprefixed-name`, `prefix-not-first` or `unproven-name`, for the worst of the name's instances.
pub fn prefix_first(name: &Name, request: &Request) -> Option<Finding> {
    // Of equally bad ones the first, which comes from a default where there is one.
    let (verdict, example) = name.claims.iter().rev().filter_map(judge).max_by_key(|(verdict, _)| *verdict)?;
    let variable = format!("var.{}", request.settings.variable);
    let subject = match example.filter(|text| text.pieces().iter().any(|piece| !matches!(piece, Piece::Unknown(_)))) {
        Some(text) => {
            let shown = text.show(request.prefix.unwrap_or(&format!("${{{variable}}}")));
            format!("the name {:?}", shown.chars().take(MAX_SHOWN_CHARACTERS).collect::<String>())
        }
        None => "the name".into(),
    };
    let why = format!("it must be unique {}", name.identifier.scope);
    let (rule, message) = match verdict {
        Verdict::Prefixed => return None,
        Verdict::Unproven => {
            (Rule::UnprovenName, format!("cannot tell from source whether the name begins with {variable}"))
        }
        Verdict::NotFirst => (Rule::PrefixNotFirst, format!("{subject} has something before {variable}; {why}")),
        Verdict::Unprefixed => (Rule::UnprefixedName, format!("{subject} does not begin with {variable}; {why}")),
    };
    Some(finding(rule, &name.place, &name.address, name.identifier.argument, message))
}

/// A name fails only if everything that it may be fails.
fn judge(claim: &Claim) -> Option<(Verdict, Option<Text>)> {
    // Terraform refuses a null or empty name, so those claim nothing.
    let possible = claim.value.alternatives().iter().filter(|value| value.is_blank() != Some(true));
    let texts: Vec<_> = possible.filter_map(|value| value.to_text()).collect();
    let best = texts.iter().map(Text::verdict).min().unwrap_or(Verdict::Unproven);
    let worst = texts.iter().map(Text::verdict).max().unwrap_or(Verdict::Unproven);
    let verdict = if best > Verdict::Unproven { worst } else { worst.min(Verdict::Unproven) };
    let example = texts.into_iter().find(|text| text.verdict() == verdict);
    (!claim.hypothetical || verdict != Verdict::Unproven).then_some((verdict, example))
}

pub fn closed_module(module: &ClosedModule) -> Finding {
    let message = format!("the names in this module were not checked: {}", module.reason);
    finding(Rule::UnprovenName, &module.place, &module.address, "source", message)
}

/// Once a stack, at its first name.
pub fn prefix_variable(root: &Module, names: &[Name], request: &Request) -> Option<Finding> {
    let variable = &request.settings.variable;
    // The declaration may be in the file that could not be read.
    if root.block(&format!("var.{variable}")).is_some() || !root.unreadable.is_empty() {
        return None;
    }
    let first = names.iter().min_by_key(|name| (&name.place.source.path, name.place.span.start))?;
    let message =
        format!("the stack {} does not declare variable {variable:?}, which its names need", request.stack.name);
    Some(finding(Rule::PrefixVariable, &first.place, &first.address, first.identifier.argument, message))
}

pub fn unreadable_file(file: &Unreadable) -> Finding {
    finding(Rule::UnreadableFile, &file.place, "", "", format!("cannot read this file: {}", file.reason))
}

fn finding(rule: Rule, place: &Place, address: &str, argument: &str, message: String) -> Finding {
    let (line, column) = place.line_and_column();
    let file = place.source.path.clone();
    Finding {
        rule,
        severity: rule.severity(),
        file,
        line,
        column,
        address: address.into(),
        argument: argument.into(),
        message,
    }
}
