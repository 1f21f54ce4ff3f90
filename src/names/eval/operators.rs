//! Arithmetic, comparison and logic.

use super::value::Value;
use crate::hcl::syntax::{BinaryOperator, UnaryOperator};

pub fn unary(operator: UnaryOperator, operand: &Value) -> Value {
    let known = match operator {
        _ if matches!(operand, Value::Invalid) => Some(Value::Invalid),
        UnaryOperator::Not => operand.truth().map(|truth| Value::Bool(!truth)),
        UnaryOperator::Neg => operand.number().map(|number| Value::Number(-number)),
    };
    known.unwrap_or_else(|| Value::derived_from([operand]))
}

pub fn binary(operator: BinaryOperator, left: &Value, right: &Value) -> Value {
    use BinaryOperator::*;
    let numbers = left.number().zip(right.number());
    let compare = |holds: fn(&f64, &f64) -> bool| numbers.map(|(a, b)| Value::Bool(holds(&a, &b)));
    let compute = |result: fn(f64, f64) -> f64| numbers.map(|(a, b)| Value::Number(result(a, b)));
    // One operand with the `deciding` value settles it.
    let logic = |deciding: bool| match [left.truth(), right.truth()] {
        truths if truths.contains(&Some(deciding)) => Some(Value::Bool(deciding)),
        [Some(_), Some(_)] => Some(Value::Bool(!deciding)),
        _ => None,
    };
    let known = match operator {
        And => logic(false),
        Or => logic(true),
        _ if matches!(left, Value::Invalid) || matches!(right, Value::Invalid) => Some(Value::Invalid),
        Eq => left.equals(right).map(Value::Bool),
        NotEq => left.equals(right).map(|equal| Value::Bool(!equal)),
        Less => compare(f64::lt),
        LessEq => compare(f64::le),
        Greater => compare(f64::gt),
        GreaterEq => compare(f64::ge),
        Plus => compute(|a, b| a + b),
        Minus => compute(|a, b| a - b),
        Mul => compute(|a, b| a * b),
        Div => compute(|a, b| a / b),
        Mod => compute(|a, b| a % b),
    };
    known.unwrap_or_else(|| Value::derived_from([left, right]))
}
