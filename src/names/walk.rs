//! Finds and evaluates every name in a stack, through its module calls.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::eval::{Evaluator, Instance, Scope, Value};
use super::identifiers::{self, Identifier};
use crate::hcl::Place;
use crate::hcl::syntax::{Block, Expr};

/// One argument of one resource block.
pub struct Name {
    /// With no instance keys.
    pub address: String,
    pub identifier: &'static Identifier,
    pub place: Place,
    pub claims: Vec<Claim>,
}

/// The name that one instance would take.
pub struct Claim {
    pub value: Value,
    /// The instance, or a module call around it, is switched off.
    pub hypothetical: bool,
}

/// A module call that could not be followed.
pub struct ClosedModule {
    pub address: String,
    pub place: Place,
    pub reason: String,
}

pub struct Survey {
    pub names: Vec<Name>,
    pub closed_modules: Vec<ClosedModule>,
}

pub fn survey(evaluator: &mut Evaluator, root: &Rc<Scope>) -> Survey {
    let mut walk = Walk { evaluator, names: BTreeMap::new(), closed_modules: BTreeMap::new() };
    walk.module(root, "", false);
    Survey { names: walk.names.into_values().collect(), closed_modules: walk.closed_modules.into_values().collect() }
}

struct Walk<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    /// By address, file and offset.
    names: BTreeMap<(String, String, usize), Name>,
    closed_modules: BTreeMap<String, ClosedModule>,
}

impl Walk<'_, '_> {
    fn module(&mut self, scope: &Rc<Scope>, path: &str, hypothetical: bool) {
        for (address, block) in scope.module.blocks() {
            let address = format!("{path}{address}");
            match block.kind.as_str() {
                "module" => {
                    for call in self.instances(scope, block) {
                        self.call(&call, &address, hypothetical || call.hypothetical);
                    }
                }
                "resource" => {
                    for identifier in identifiers::of(&block.labels[0]) {
                        for instance in self.instances(scope, block) {
                            self.name(&instance, &address, identifier, hypothetical || instance.hypothetical);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// A block that the stack itself switches off is still checked, since a plan will not show it.
    /// One that a module's caller switched off is not: its name is then often an existing resource's, or a placeholder.
    fn instances(&mut self, scope: &Rc<Scope>, block: &Rc<Block>) -> Vec<Rc<Instance>> {
        let own_choice = scope.call.is_none() || matches!(block.body.value("count"), Some(Expr::Number(_)));
        let mut instances = self.evaluator.instances(scope, block);
        instances.retain(|instance| own_choice || !instance.hypothetical);
        instances
    }

    fn call(&mut self, call: &Rc<Instance>, address: &str, hypothetical: bool) {
        match self.evaluator.enter(call) {
            Ok(child) => self.module(&child, &format!("{address}."), hypothetical),
            Err(reason) => {
                let place = call.block.body.attribute("source").map_or(&call.block.place, |it| &it.place).clone();
                self.closed_modules.insert(address.into(), ClosedModule { address: address.into(), place, reason });
            }
        }
    }

    fn name(&mut self, instance: &Instance, address: &str, identifier: &'static Identifier, hypothetical: bool) {
        // A missing name is for `terraform validate` to report.
        let Some(argument) = instance.block.body.attribute(identifier.argument) else { return };
        let place = argument.place.clone();
        let key = (address.to_owned(), place.source.path.clone(), place.span.start);
        let name =
            self.names.entry(key).or_insert(Name { address: address.into(), identifier, place, claims: Vec::new() });
        name.claims.push(Claim { value: self.evaluator.argument(instance, &argument.value), hypothetical });
    }
}
