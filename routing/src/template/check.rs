//! Looks at a template's tokens before it is compiled. Fuel bounds time and memory but not the stack, which compiling
//! an expression and freeing a value both use in proportion to their depth.

use minijinja::machinery::{Token, tokenize};
use minijinja::{Environment, Error, ErrorKind};

use crate::RuleError;
use crate::limits::{
    MAX_STATEMENT_TOKENS, MAX_TAG_TOKENS, MAX_TEMPLATE_BRANCHES, MAX_TEMPLATE_BYTES, MAX_TEMPLATE_NESTING,
};

/// Returns the names that `set` assigns.
pub(super) fn check<'a>(text: &'a str, environment: &Environment) -> Result<Vec<&'a str>, RuleError> {
    if text.trim().is_empty() {
        return Err(RuleError::new("it is empty"));
    }
    at_most(MAX_TEMPLATE_BYTES, text.len(), "bytes")?;
    let tokens = tokenize(text, false, Default::default()).map(|token| token.map(|(token, _)| token));
    let tokens: Vec<Token> = tokens.collect::<Result<_, _>>().map_err(syntax_error)?;
    let branches = tokens.iter().filter(|token| matches!(token, Token::Ident("elif")));
    at_most(MAX_TEMPLATE_BRANCHES, branches.count(), "`elif` tags")?;

    let (mut assigned, mut statement_tokens, mut nesting) = (Vec::new(), 0, 0_usize);
    for tag in tokens.split(|token| matches!(token, Token::TemplateData(_) | Token::VariableEnd | Token::BlockEnd)) {
        let Some((opening, inner)) = tag.split_first() else { continue };
        at_most(MAX_TAG_TOKENS, inner.len(), "tokens in one tag")?;
        if let (Token::BlockStart, [Token::Ident(keyword), rest @ ..]) = (opening, inner) {
            statement_tokens += inner.len();
            at_most(MAX_STATEMENT_TOKENS, statement_tokens, "tokens in `{% %}` tags")?;
            let equals = rest.iter().position(|token| matches!(token, Token::Assign));
            match *keyword {
                "for" if matches!(rest, [.., Token::Ident("recursive")]) && !matches!(rest, [.., Token::Dot, _]) => {
                    return Err(RuleError::new("recursive loops are not supported"));
                }
                "set" => {
                    assigned.extend(rest[..equals.unwrap_or(rest.len())].iter().filter_map(name));
                    nesting += usize::from(equals.is_none());
                }
                "if" | "for" | "with" | "filter" | "autoescape" => nesting += 1,
                _ if keyword.starts_with("end") => nesting = nesting.saturating_sub(1),
                _ => {}
            }
        }
        check_expression(inner, nesting, environment)?;
    }
    Ok(assigned)
}

fn check_expression(tokens: &[Token], mut nesting: usize, environment: &Environment) -> Result<(), RuleError> {
    for at in 0..tokens.len() {
        match &tokens[at..] {
            [Token::BracketOpen | Token::ParenOpen | Token::BraceOpen, ..] => nesting += 1,
            [Token::BracketClose | Token::ParenClose | Token::BraceClose, ..] => nesting = nesting.saturating_sub(1),
            [Token::Pipe, Token::Ident(filter), ..] if !has_filter(environment, filter) => {
                return Err(RuleError::new(format_args!("unknown filter `{filter}`")));
            }
            // `loop.changed(loop)` would make a cycle that is never freed.
            [Token::Dot, Token::Ident("changed"), Token::ParenOpen, ..] => {
                return Err(RuleError::new("`loop.changed` is not supported"));
            }
            _ => {}
        }
        at_most(MAX_TEMPLATE_NESTING, nesting, "nested blocks and brackets")?;
    }
    Ok(())
}

fn has_filter(environment: &Environment, name: &str) -> bool {
    !environment.empty_state().apply_filter(name, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownFilter)
}

fn name<'a>(token: &Token<'a>) -> Option<&'a str> {
    if let Token::Ident(name) = token { Some(name) } else { None }
}

fn at_most(limit: usize, count: usize, what: &str) -> Result<(), RuleError> {
    if count > limit { Err(RuleError::new(format_args!("more than {limit} {what}"))) } else { Ok(()) }
}

pub(super) fn syntax_error(error: Error) -> RuleError {
    let cause = RuleError::new(error.detail().map_or_else(|| error.kind().to_string(), str::to_owned));
    match error.line() {
        Some(line) => cause.within(format_args!("line {line}")),
        None => cause,
    }
}
