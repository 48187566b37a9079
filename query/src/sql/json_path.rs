//! Reads `'$.a[0]'` as a path, as DuckDB and SQLite do. The library would take it for the name of
//! one member, and find nothing.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, Operator, lit};

/// Gives a JSON function an argument for each step of a path.
#[derive(Debug)]
pub(super) struct JsonPaths;

impl FunctionRewrite for JsonPaths {
    fn name(&self) -> &str {
        "json_paths"
    }

    fn rewrite(&self, expr: Expr, _: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let mut call = match expr {
            Expr::ScalarFunction(call)
                if call.name().starts_with("json_")
                    && call.args.iter().skip(1).any(|it| as_path(it).is_some()) =>
            {
                call
            }
            other => return Ok(Transformed::no(other)),
        };
        for argument in call.args.split_off(1) {
            match as_path(&argument) {
                Some((path, false)) => {
                    return plan_err!(
                        "a JSON path such as '{path}' cannot be computed; give it whole, or take \
                         one step at a time, as in data->'a'->>name"
                    );
                }
                Some((path, true)) => call.args.extend(steps(path).ok_or_else(|| {
                    plan_datafusion_err!(
                        "the JSON path '{path}' cannot be read; each step names one member or \
                         item, as in '$.a[0].\"b c\"', where any name may stand in double quotes"
                    )
                })?),
                None => call.args.push(argument),
            }
        }
        Ok(Transformed::yes(Expr::ScalarFunction(call)))
    }
}

/// The path that `argument` starts with, and whether that is all of it. `$ref` is only a name.
fn as_path(argument: &Expr) -> Option<(&str, bool)> {
    let start = |first| as_path(first).map(|(path, _)| (path, false));
    let text = match argument {
        // A parameter's value keeps the parameter's name.
        Expr::Alias(named) => return as_path(&named.expr),
        Expr::Cast(cast) => return as_path(&cast.expr),
        Expr::BinaryExpr(both) if both.op == Operator::StringConcat => return start(&both.left),
        Expr::ScalarFunction(call) if call.name() == "concat" => return start(call.args.first()?),
        other => other.as_literal()?.try_as_str()??,
    };
    matches!(text.as_bytes(), [b'$'] | [b'$', b'.' | b'[', ..]).then_some((text, true))
}

fn steps(path: &str) -> Option<Vec<Expr>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    loop {
        let (step, after) = if let Some(quoted) = rest.strip_prefix(".\"") {
            // Dialects differ on what a backslash means here.
            let (name, after) = quoted.split_once('"').filter(|(name, _)| !name.contains('\\'))?;
            (lit(name), after)
        } else if let Some(bare) = rest.strip_prefix('.') {
            let (name, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
            let is_name = !name.is_empty() && !name.contains(['*', '"', ']']);
            (is_name.then(|| lit(name))?, after)
        } else {
            let (place, after) = rest.strip_prefix('[')?.split_once(']')?;
            // `#` is the length, so `#-1` is the last item.
            let from_end = place.strip_prefix('#').filter(|it| it.starts_with('-'));
            let number = from_end.unwrap_or(place).parse::<i64>().ok();
            (lit(number.filter(|number| from_end.is_none() || *number < 0)?), after)
        };
        steps.push(step);
        if after.is_empty() {
            return Some(steps);
        }
        rest = after;
    }
}
