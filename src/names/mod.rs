//! The prefix rule: two environments with different prefixes must never claim the same Azure name.

mod eval;
mod identifiers;
mod render;
mod rules;
#[cfg(test)]
mod tests;
mod walk;

use std::path::Path;

use anyhow::{Context, Result};

use crate::domain::names::{NameSettings, Report};
use crate::domain::stack::{Flavor, Stack};
use crate::hcl::{self, Module, Tree};
use eval::Evaluator;
pub use render::{render_text, render_text_from};

pub struct Request<'a> {
    /// The repository's root. Nothing outside it is read.
    pub root: &'a Path,
    pub stack: &'a Stack,
    pub flavor: Flavor,
    /// The environment's prefix, if known.
    pub prefix: Option<&'a str>,
    pub settings: &'a NameSettings,
}

/// Checks a stack and the local modules that it calls, from source alone. Blocks.
pub fn check(request: &Request) -> Result<Report> {
    hcl::with_deep_stack(|| {
        let tree = Tree::confined(request.root)?;
        let cannot_read = || format!("cannot read the stack in {}", request.stack.dir);
        let dir = tree.real_path(&request.stack.dir).with_context(cannot_read)?;
        let module = Module::load(&tree, &dir, request.flavor).with_context(cannot_read)?;

        let (mut given, mut findings) = (Vec::new(), Vec::new());
        for file in hcl::variable_files(&tree, &dir).with_context(cannot_read)? {
            match file {
                Ok(values) => given.extend(values.attributes),
                Err(file) => findings.push(rules::unreadable_file(&file)),
            }
        }

        let (mut evaluator, root) = Evaluator::new(request, &tree, module, given);
        let survey = walk::survey(&mut evaluator, &root);
        findings.extend(survey.names.iter().filter_map(|name| rules::prefix_first(name, request)));
        findings.extend(survey.closed_modules.iter().map(rules::closed_module));
        findings.extend(rules::prefix_variable(&root.module, &survey.names, request));
        findings.extend(evaluator.modules().flat_map(|module| &module.unreadable).map(rules::unreadable_file));
        Ok(Report::new(evaluator.modules().flat_map(|module| module.files.clone()), findings))
    })
}
