//! Type names in tool schemas: JSON Schema's, Python's (xLAM) and Java's (BFCL).

use crate::Type;
use crate::limits::MAX_NESTING;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TypeName {
    /// `None` for a name that says nothing about JSON, such as a class.
    pub kind: Option<Type>,
    /// The type that all of a list's items have, if the name gives one.
    pub items: Option<Box<TypeName>>,
    /// Marked as in `int, optional` or `Optional[int]`.
    pub optional: bool,
}

impl TypeName {
    pub fn parse(name: &str) -> Self {
        parse(&name.to_lowercase(), 0)
    }

    fn of(kind: Option<Type>) -> Self {
        Self { kind, items: None, optional: false }
    }
}

fn parse(name: &str, depth: usize) -> TypeName {
    if depth > MAX_NESTING / 4 {
        return TypeName::of(None);
    }
    // Remarks follow the type, as in `str, optional, default 'London'`.
    let parts = split_outside_brackets(name, ',');
    let mut parsed = match split_outside_brackets(parts[0], '|').as_slice() {
        [single] => parse_single(single, depth),
        several => union(several, depth),
    };
    parsed.optional |= parts[1..]
        .iter()
        .any(|remark| remark.starts_with("optional") || remark.starts_with("default"));
    parsed
}

fn parse_single(name: &str, depth: usize) -> TypeName {
    let (head, inside) =
        name.strip_suffix(']').and_then(|name| name.split_once('[')).unwrap_or((name, ""));
    let mut arguments = split_outside_brackets(inside, ',');
    arguments.retain(|argument| !matches!(*argument, "" | "..."));
    let kind = match head.trim().trim_start_matches("typing.") {
        "optional" => return TypeName { optional: true, ..union(&arguments, depth) },
        "union" => return union(&arguments, depth),
        // `string[]`
        _ if name.ends_with("[]") => {
            arguments = vec![head];
            Type::Array
        }
        "string" | "str" | "char" => Type::String,
        "integer" | "int" | "long" | "short" | "byte" | "bigint" => Type::Integer,
        "number" | "float" | "double" => Type::Number,
        "boolean" | "bool" => Type::Boolean,
        "array" | "list" | "tuple" | "set" | "sequence" | "arraylist" | "queue" | "stack" => {
            Type::Array
        }
        "object" | "dict" | "mapping" | "hashmap" | "hashtable" => Type::Object,
        "any" | "null" | "" => Type::Any,
        _ => return TypeName::of(None),
    };
    let items = (kind == Type::Array).then(|| union(&arguments, depth));
    let items = items.filter(|items| items.kind.is_some_and(|kind| kind != Type::Any));
    TypeName { items: items.map(Box::new), ..TypeName::of(Some(kind)) }
}

/// The narrowest type that admits all of `names`, null apart.
fn union(names: &[&str], depth: usize) -> TypeName {
    let members = names.iter().filter(|name| !matches!(**name, "none" | "null"));
    let widest = members.map(|name| parse(name, depth + 1)).reduce(|a, b| match (a.kind, b.kind) {
        _ if a == b => a,
        (Some(Type::Integer | Type::Number), Some(Type::Integer | Type::Number))
            if a.kind != b.kind =>
        {
            TypeName::of(Some(Type::Number))
        }
        _ if a.kind == b.kind => TypeName::of(a.kind),
        _ => TypeName::of(Some(Type::Any)),
    });
    let widest = widest.unwrap_or(TypeName::of(Some(Type::Any)));
    TypeName { optional: widest.optional || names.contains(&"none"), ..widest }
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0_isize;
    let is_separator = |c| {
        depth += isize::from(c == '[') - isize::from(c == ']');
        c == separator && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}
