//! Calls in Python's syntax: `[f(a=1, b="x"), g()]`, with keyword arguments and literal values.
//!
//! Beyond Python, a name may hold dots and hyphens anywhere, and any other name is put in quotes.

use datapalate_data::Call;
use serde_json::{Map, Number, Value};

use crate::literal;

/// As deep as the JSON reader goes, so that any row's calls can be read back.
const MAX_DEPTH: usize = 128;

pub fn write_calls(calls: &[Call]) -> String {
    let write = |call: &Call| {
        let arguments = call
            .arguments
            .iter()
            .map(|(key, value)| format!("{}={}", write_name(key), literal::python(value)));
        format!("{}({})", write_name(&call.name), arguments.collect::<Vec<_>>().join(", "))
    };
    format!("[{}]", calls.iter().map(write).collect::<Vec<_>>().join(", "))
}

pub fn write_name(name: &str) -> String {
    if !name.is_empty() && name.chars().all(is_name_character) {
        name.into()
    } else {
        literal::python(&name.into())
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_.-".contains(character)
}

pub fn parse_calls(text: &str) -> Result<Vec<Call>, String> {
    let mut parser = Parser { rest: text, depth: 0 };
    parser.expect('[')?;
    let calls = parser.items(']', Parser::call)?;
    if parser.rest.trim().is_empty() {
        Ok(calls)
    } else {
        parser.fail("nothing after the list of calls")
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn call(&mut self) -> Result<Call, String> {
        let name = self.name()?;
        self.expect('(')?;
        let mut arguments = Map::new();
        self.items(')', |parser| {
            let keyword = parser.name()?;
            parser.expect('=')?;
            match arguments.insert(keyword.clone(), parser.value()?) {
                Some(_) => Err(format!("the argument `{keyword}` is given twice")),
                None => Ok(()),
            }
        })?;
        Ok(Call { name, arguments })
    }

    fn name(&mut self) -> Result<String, String> {
        if matches!(self.peek(), Some('"' | '\'')) {
            return self.string();
        }
        match self.take_while(is_name_character) {
            "" => self.fail("a name"),
            name => Ok(name.into()),
        }
    }

    fn value(&mut self) -> Result<Value, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let value = match self.peek() {
            _ if self.eat('[') => self.items(']', Self::value).map(Value::Array),
            _ if self.eat('{') => self.items('}', Self::entry).map(Value::from_iter),
            _ if self.eat('(') => self.tuple(),
            Some('"' | '\'') => self.string().map(Value::String),
            Some('0'..='9' | '-' | '+' | '.') => self.number().map(Value::Number),
            _ => self.constant(),
        };
        self.depth -= 1;
        value
    }

    fn entry(&mut self) -> Result<(String, Value), String> {
        let key = self.string()?;
        self.expect(':')?;
        Ok((key, self.value()?))
    }

    /// `(1)` is a number, and `(1,)` a list.
    fn tuple(&mut self) -> Result<Value, String> {
        if self.eat(')') {
            return Ok(Value::Array(Vec::new()));
        }
        let first = self.value()?;
        if self.eat(')') {
            return Ok(first);
        }
        self.expect(',')?;
        Ok(std::iter::once(first).chain(self.items(')', Self::value)?).collect())
    }

    fn constant(&mut self) -> Result<Value, String> {
        for (word, value) in
            [("True", Value::Bool(true)), ("False", Value::Bool(false)), ("None", Value::Null)]
        {
            if let Some(rest) = self.rest.strip_prefix(word) {
                self.rest = rest;
                return Ok(value);
            }
        }
        self.fail("a Python literal")
    }

    fn number(&mut self) -> Result<Number, String> {
        let text =
            self.take_while(|character| character.is_ascii_digit() || "+-._eE".contains(character));
        let is_digit = |character: char| character.is_ascii_digit();
        let grouped_well = text
            .match_indices('_')
            .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit));
        let plain = text.replace('_', "");
        let number = if plain.contains(['.', 'e', 'E']) {
            plain.parse().ok().and_then(Number::from_f64)
        } else {
            let leading_zero = plain.trim_start_matches(['+', '-']).starts_with('0');
            plain
                .parse::<i128>()
                .ok()
                .filter(|&integer| integer == 0 || !leading_zero)
                .and_then(Number::from_i128)
        };
        number
            .filter(|_| grouped_well)
            .ok_or_else(|| format!("`{text}` is not a number that fits 64 bits"))
    }

    fn string(&mut self) -> Result<String, String> {
        let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.eat(quote)) else {
            return self.fail("a string");
        };
        let mut text = String::new();
        loop {
            match self.next() {
                None | Some('\n' | '\r') => return Err("a string is not closed on its line".into()),
                Some(character) if character == quote => return Ok(text),
                Some('\\') => text.extend(self.escape()?),
                Some(character) => text.push(character),
            }
        }
    }

    /// What follows a backslash; `None` where it only joins two lines.
    fn escape(&mut self) -> Result<Option<char>, String> {
        let before = self.rest;
        let code = match self.next() {
            Some('\n') => return Ok(None),
            Some(same @ ('\\' | '\'' | '"')) => same.into(),
            Some('a') => 7,
            Some('b') => 8,
            Some('t') => 9,
            Some('n') => 10,
            Some('v') => 11,
            Some('f') => 12,
            Some('r') => 13,
            Some('x') => self.digits(2, 16)?,
            Some('u') => self.utf16()?,
            Some('U') => self.digits(8, 16)?,
            Some('0'..='7') => {
                self.rest = before;
                self.digits(
                    before.chars().take(3).take_while(|digit| digit.is_digit(8)).count(),
                    8,
                )?
            }
            Some('N') => return Err("characters cannot be given by name".into()),
            _ => {
                self.rest = before;
                '\\'.into()
            }
        };
        char::from_u32(code).map(Some).ok_or_else(|| format!("U+{code:X} is not a character"))
    }

    /// Models that have read much JSON write characters beyond U+FFFF as two escapes.
    fn utf16(&mut self) -> Result<u32, String> {
        let high = self.digits(4, 16)?;
        let Some(rest) = self.rest.strip_prefix("\\u").filter(|_| (0xD800..0xDC00).contains(&high))
        else {
            return Ok(high);
        };
        self.rest = rest;
        match self.digits(4, 16)? {
            low @ 0xDC00..0xE000 => Ok(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)),
            _ => Ok(high),
        }
    }

    fn digits(&mut self, count: usize, radix: u32) -> Result<u32, String> {
        let code =
            (0..count).try_fold(0, |code, _| Some(code * radix + self.next()?.to_digit(radix)?));
        code.ok_or_else(|| format!("an escape lacks some of its {count} digits"))
    }

    /// Items separated by commas, up to and including `close`.
    fn items<T>(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(',') {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    /// The next character that is not white space.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    fn expect(&mut self, wanted: char) -> Result<(), String> {
        if self.eat(wanted) { Ok(()) } else { self.fail(&format!("`{wanted}`")) }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(|character| !wanted(character)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn fail<T>(&self, expected: &str) -> Result<T, String> {
        match self.rest.chars().take(20).collect::<String>().as_str() {
            "" => Err(format!("expected {expected}, but the reply ends")),
            found => Err(format!("expected {expected}, but found {found:?}")),
        }
    }
}
