//! Values made to fit a JSON Schema.

mod names;
mod number;
mod string;

use names::Name;
use serde_json::{Map, Value};

/// Enough to show a fan-out.
const USUAL_ITEMS: u64 = 2;

/// After this much work, nothing optional is added.
const GENEROUS_EFFORT: usize = 5_000;

/// After this much, the schema is given up on.
const MAX_EFFORT: usize = 100_000;

const MAX_DEPTH: usize = 64;

/// A value that is valid against `schema`, and always the same one.
///
/// It is the answer of an agent for whom all went well: lists have two items, verdicts pass, and
/// fields with names like `error` are empty. `not`, `if` and references to other documents are
/// ignored. A schema that nothing of a sane size fits gives an empty object.
pub fn sample(schema: &Value) -> Value {
    let mut sampler = Sampler { root: schema, entered: Vec::new(), effort: 0 };
    let position = Position { name: Name("text"), ordinal: 1, variant: 0, depth: 0 };
    sampler.value(vec![schema], position).unwrap_or_else(|| Map::new().into())
}

/// Where in the answer a value goes.
#[derive(Clone, Copy)]
struct Position<'a> {
    /// The nearest property's name.
    name: Name<'a>,
    /// Tells list items apart. Counted from 1.
    ordinal: u64,
    /// Above zero, asks for another than the best choice, because a list has that already.
    variant: usize,
    depth: usize,
}

/// Schemas that must all hold, with their references and combinators already followed.
#[derive(Clone, Default)]
struct Rules<'a> {
    schemas: Vec<&'a Value>,
    /// The `anyOf` and `oneOf` lists still to choose from, and whether each is a `oneOf`.
    choices: Vec<(&'a [Value], bool)>,
    /// Properties that would make a second branch of a `oneOf` match.
    shunned: Vec<&'a str>,
}

impl<'a> Rules<'a> {
    fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn first(&self, keyword: &str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    /// The tightest of a pair of limits on a size.
    fn sizes(&self, least: &str, most: &str) -> (u64, u64) {
        let limits = |keyword| self.all(keyword).filter_map(Value::as_u64);
        (limits(least).max().unwrap_or(0), limits(most).min().unwrap_or(u64::MAX))
    }

    fn allows(&self, kind: &str) -> bool {
        let covers = |named: &Value| named == kind || (kind == "integer" && named == "number");
        self.all("type").all(|named| {
            named.as_array().map_or_else(|| covers(named), |named| named.iter().any(covers))
        })
    }
}

struct Sampler<'a> {
    root: &'a Value,
    /// The references that lead to the value in hand.
    entered: Vec<&'a str>,
    effort: usize,
}

/// Each method gives `None` where nothing fits, and its caller then does without or tries another branch.
impl<'a> Sampler<'a> {
    fn value(&mut self, schemas: Vec<&'a Value>, position: Position<'a>) -> Option<Value> {
        self.refine(Rules::default(), schemas, position)
    }

    fn refine(
        &mut self,
        mut rules: Rules<'a>,
        schemas: Vec<&'a Value>,
        position: Position<'a>,
    ) -> Option<Value> {
        self.spend(1 + rules.schemas.len()).filter(|()| position.depth < MAX_DEPTH)?;
        let position = Position { depth: position.depth + 1, ..position };
        let entered = self.entered.len();
        let value = self.gather(&mut rules, schemas).and_then(|()| match rules.choices.pop() {
            Some((branches, exclusive)) => self.choose(&rules, branches, exclusive, position),
            None => self.plain(&rules, position),
        });
        self.entered.truncate(entered);
        value
    }

    fn gather(&mut self, rules: &mut Rules<'a>, mut pending: Vec<&'a Value>) -> Option<()> {
        let outer = self.entered.len();
        pending.reverse();
        while let Some(schema) = pending.pop() {
            self.spend(1).filter(|()| schema != false)?;
            rules.schemas.push(schema);
            pending.extend(list(&schema["allOf"]).iter().rev());
            for (keyword, exclusive) in [("anyOf", false), ("oneOf", true)] {
                rules.choices.extend(
                    schema[keyword].as_array().map(|branches| (branches.as_slice(), exclusive)),
                );
            }
            if let Some(reference) =
                schema["$ref"].as_str().filter(|found| !self.entered[outer..].contains(found))
            {
                // A recursive type is shown with one level inside it.
                if self.entered.iter().filter(|&&entered| entered == reference).count() > 1 {
                    return None;
                }
                self.entered.push(reference);
                pending.extend(self.resolve(reference));
            }
        }
        Some(())
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        self.root.pointer(reference.strip_prefix('#')?)
    }

    fn choose(
        &mut self,
        rules: &Rules<'a>,
        branches: &'a [Value],
        exclusive: bool,
        position: Position<'a>,
    ) -> Option<Value> {
        self.spend(branches.len())?;
        let mut rules = rules.clone();
        if exclusive {
            rules.shunned.extend(
                branches
                    .iter()
                    .flat_map(|branch| list(&branch["required"]))
                    .filter_map(Value::as_str),
            );
        }
        let mut ranked: Vec<&Value> = branches.iter().collect();
        ranked.sort_by_key(|branch| (branch["type"] == "null") != position.name.reports_problem());
        ranked.rotate_left(position.variant.checked_rem(branches.len())?);
        ranked.into_iter().find_map(|branch| self.refine(rules.clone(), vec![branch], position))
    }

    fn plain(&mut self, rules: &Rules<'a>, position: Position<'a>) -> Option<Value> {
        if let Some(constant) = rules.first("const") {
            return self.copy(constant);
        }
        if let Some(options) = rules.first("enum") {
            self.spend(list(options).len() / 16)?;
            let allowed = |option: &&Value| {
                rules.all("enum").skip(1).all(|others| list(others).contains(option))
            };
            let mut ranked: Vec<&Value> = list(options).iter().filter(allowed).collect();
            ranked.sort_by_cached_key(|option| names::rank(option));
            return self.copy(ranked[position.variant.checked_rem(ranked.len())?]);
        }

        let typed = rules.first("type").is_some();
        if typed && position.name.reports_problem() && rules.allows("null") {
            return Some(Value::Null);
        }
        let implied = [
            ("properties", "object"),
            ("required", "object"),
            ("items", "array"),
            ("minimum", "number"),
        ];
        let implied = implied
            .into_iter()
            .filter(|(keyword, _)| rules.first(keyword).is_some())
            .map(|(_, kind)| kind);
        let mut kinds =
            implied.chain(["string", "object", "array", "number", "integer", "boolean", "null"]);
        kinds.find_map(|kind| match kind {
            _ if !rules.allows(kind) => None,
            "object" => self.object(rules, position),
            "array" => self.array(rules, position),
            "string" => string::fitting(rules, position, &mut |effort| self.spend(effort))
                .map(Value::String),
            "number" | "integer" => number::fitting(rules, position, kind == "integer"),
            "boolean" => {
                Some((position.name.reports_problem() == (position.variant % 2 == 1)).into())
            }
            _ => Some(Value::Null),
        })
    }

    fn object(&mut self, rules: &Rules<'a>, position: Position<'a>) -> Option<Value> {
        let required: Vec<&str> =
            rules.all("required").flat_map(list).filter_map(Value::as_str).collect();
        let declared = rules
            .all("properties")
            .filter_map(Value::as_object)
            .flat_map(Map::keys)
            .map(String::as_str);
        let (least, most) = rules.sizes("minProperties", "maxProperties");
        let mut spare = most.saturating_sub(required.len() as u64);

        let mut object = Map::new();
        for name in declared.chain(required.iter().copied()) {
            self.spend(1 + required.len() / 256)?;
            if object.contains_key(name) {
                continue;
            }
            let position = Position { name: Name(name), ..position };
            if required.contains(&name) {
                object.insert(name.to_owned(), self.value(property(rules, name), position)?);
            } else if spare > 0
                && self.is_generous()
                && !rules.shunned.contains(&name)
                && let Some(value) = self.value(property(rules, name), position)
            {
                object.insert(name.to_owned(), value);
                spare -= 1;
            }
        }

        let is_map = object.is_empty() && rules.all("additionalProperties").any(Value::is_object);
        let usual = if is_map && self.is_generous() { USUAL_ITEMS.min(most) } else { 0 };
        for ordinal in object.len() as u64 + 1..=least.max(usual) {
            let name = format!("sample{ordinal}");
            let Some(value) = self.value(property(rules, &name), Position { ordinal, ..position })
            else {
                break;
            };
            object.insert(name, value);
        }
        (object.len() as u64 >= least).then(|| object.into())
    }

    fn array(&mut self, rules: &Rules<'a>, position: Position<'a>) -> Option<Value> {
        let (least, most) = rules.sizes("minItems", "maxItems");
        let tuple = rules.all("prefixItems").chain(rules.all("items")).find_map(Value::as_array);
        let usual = match tuple {
            Some(tuple) => tuple.len() as u64,
            None if self.is_generous() && !position.name.reports_problem() => USUAL_ITEMS,
            None => 0,
        };
        let count = usual.max(least).min(most);

        let mut items = Vec::new();
        for (index, number) in (1..=count).enumerate() {
            let positional = tuple.and_then(|tuple| tuple.get(index));
            let schemas: Vec<&Value> = match positional {
                Some(schema) => vec![schema],
                None => rules.all("items").chain(rules.all("contains")).collect(),
            };
            let position = Position {
                ordinal: (position.ordinal - 1).saturating_mul(count).saturating_add(number),
                ..position
            };
            let Some(mut item) = self.value(schemas.clone(), position) else { break };
            self.spend(index / 64)?;
            if positional.is_none() && items.contains(&item) {
                item = self.value(schemas, Position { variant: index, ..position }).unwrap_or(item);
                if number > least && items.contains(&item) {
                    break;
                }
            }
            items.push(item);
        }
        (items.len() as u64 >= least).then(|| items.into())
    }

    fn copy(&mut self, value: &Value) -> Option<Value> {
        self.spend(value.to_string().len() / 64).map(|()| value.clone())
    }

    fn spend(&mut self, effort: usize) -> Option<()> {
        self.effort = self.effort.saturating_add(effort);
        (self.effort < MAX_EFFORT).then_some(())
    }

    fn is_generous(&self) -> bool {
        self.effort < GENEROUS_EFFORT
    }
}

/// The schemas that govern one property.
fn property<'a>(rules: &Rules<'a>, name: &str) -> Vec<&'a Value> {
    let governing = |schema: &&'a Value| {
        schema["properties"].get(name).or_else(|| schema.get("additionalProperties"))
    };
    rules.schemas.iter().filter_map(governing).collect()
}

fn list(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
