//! Has the target parse the users' queries, as temporary views, and reads back what it made of them.
//!
//! This is the only place where a user's text is sent. It goes as one prepared statement inside a view's
//! definition, which runs nothing. All that runs later is derived from what the server prints.

use std::collections::{HashMap, HashSet};

use penstock_crds::{Problem, Reason};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use tokio_postgres::error::SqlState;

use super::view::{is_about_the_server, object};
use crate::connector::ViewRequest;
use crate::model::{Name, Result, Side, digest};
use crate::postgres::connect::{Reply, Session};
use crate::postgres::error::{Failure, explain};
use crate::postgres::sql::identifier;

/// The relations that a view's rule names, each with the columns that it uses. A system table has no
/// dependencies on record, so the rule's own tree is searched.
const RELATIONS: &str = r"
    SELECT nspname::text, relname::text, relpersistence = 't' AS is_temporary,
           ARRAY(SELECT attname::text FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
                 WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid AND refobjid = c.oid ORDER BY attnum) AS used
    FROM pg_rewrite r, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE ev_class = to_regclass($1) AND c.oid <> ev_class
      AND c.oid = ANY (ARRAY(SELECT found[1]::oid FROM regexp_matches(ev_action::text, ':relid (\d+)', 'g') AS found))
    ORDER BY 1, 2";

/// A view that exists as a temporary one, under its [`stand_in`] name.
pub struct Declared {
    /// Its place in the request.
    pub index: usize,
    /// The tables and views that it reads, each with the columns that it names.
    pub reads: Vec<(Name, Vec<String>)>,
    /// Its strings that would mean the current time or date, if they are read as one.
    pub clock_words: Vec<String>,
    /// The views that it names with their schemas.
    pub qualified_views: Vec<Name>,
}

pub fn stand_in(view: &Name) -> String {
    format!("_penstock_{}", digest(view))
}

/// Returns the views in an order in which each reads only earlier ones, and the problems of the others.
/// The session has an open transaction.
pub async fn declare_all(
    session: &Session,
    request: &ViewRequest<'_>,
) -> Result<(Vec<Declared>, HashMap<usize, Problem>)> {
    let names = Vec::from_iter(request.views.iter().map(|(name, _)| name));
    let mut problems = HashMap::new();
    let mut waiting = Vec::new();
    for (index, (name, spec)) in request.views.iter().enumerate() {
        match QueryText::new(&spec.query, &names) {
            Ok(text) => waiting.push((index, text)),
            Err(detail) => {
                drop(problems.insert(index, Reason::InvalidView.at(object(name), detail)))
            }
        }
    }
    session
        .batch(&format!("SET LOCAL search_path = {}, public", identifier(request.schema)))
        .await?;

    // Only the server can tell a table's name from a column's, so each round declares the views that it can.
    let mut declared: Vec<Declared> = Vec::new();
    let mut failures = HashMap::new();
    loop {
        let count = declared.len();
        for (index, text) in &waiting {
            let is_declared = |name: &Name| declared.iter().any(|view| names[view.index] == name);
            session.batch("SAVEPOINT declare").await?;
            match declare(session, &names, *index, text).await {
                Ok(view)
                    if view
                        .reads
                        .iter()
                        .all(|(name, _)| !names.contains(&name) || is_declared(name)) =>
                {
                    declared.push(view);
                    continue;
                }
                outcome => drop(failures.insert(*index, outcome.err())),
            }
            session.batch("ROLLBACK TO declare").await?;
        }
        waiting.retain(|(index, _)| declared.iter().all(|view| view.index != *index));
        if declared.len() == count {
            break;
        }
    }

    let is_stuck = |other: usize| declared.iter().all(|view| view.index != other);
    let stuck_mentions = |text: &QueryText| {
        Vec::from_iter(text.mentions.iter().copied().filter(|&other| is_stuck(other)))
    };
    let mentions =
        HashMap::from_iter(waiting.iter().map(|(index, text)| (*index, stuck_mentions(text))));
    for (index, _) in &waiting {
        let error = failures.remove(index).flatten();
        let may_lack_view =
            error.as_ref().is_none_or(|error| error.code() == Some(&SqlState::UNDEFINED_TABLE));
        let problem = match (mentions[index].first(), error) {
            (Some(&other), _) if may_lack_view => blocked_by(&names, *index, other, &mentions),
            (_, Some(error)) => rejection(request, names[*index], &error)?,
            (_, None) => blocked_by(&names, *index, *index, &mentions),
        };
        problems.insert(*index, problem);
    }
    for view in &declared {
        let name = names[view.index];
        session
            .batch(&format!(
                "ALTER VIEW pg_temp.{} RENAME TO {}",
                identifier(&name.name),
                stand_in(name)
            ))
            .await?;
    }
    Ok((declared, problems))
}

async fn declare(
    session: &Session,
    names: &[&Name],
    index: usize,
    text: &QueryText,
) -> Reply<Declared> {
    let name = format!("pg_temp.{}", identifier(&names[index].name));
    // In a subquery, the server prints every column with its table's alias.
    session
        .query_once(&format!(
            "CREATE TEMPORARY VIEW {name} AS SELECT * FROM ({}\n) AS query",
            text.sql
        ))
        .await?;
    let mut reads = Vec::new();
    for row in session.query(RELATIONS, &[&name]).await? {
        let found = Name::new(row.get::<_, &str>("nspname"), row.get::<_, &str>("relname"));
        let view = names.iter().find(|view| row.get("is_temporary") && view.name == found.name);
        reads.push((view.map_or(found, |&view| view.clone()), row.get("used")));
    }
    Ok(Declared {
        index,
        reads,
        clock_words: text.clock_words.clone(),
        qualified_views: text.qualified_views.clone(),
    })
}

fn blocked_by(
    names: &[&Name],
    index: usize,
    other: usize,
    mentions: &HashMap<usize, Vec<usize>>,
) -> Problem {
    let mut reached = HashSet::from([other]);
    for _ in 0..names.len() {
        reached
            .extend(Vec::from_iter(reached.iter().filter_map(|view| mentions.get(view)).flatten()));
    }
    let problem = |detail: String| Reason::InvalidView.at(object(names[index]), detail);
    if other == index {
        problem("the query reads the view itself, which is a cycle".into())
            .fix("Give the view a name that none of its tables has.")
    } else if reached.contains(&index) {
        problem(format!(
            "the query reads view {}, which in turn depends on this view, and that is a cycle",
            names[other]
        ))
        .fix("Change one of the queries, so that no view depends on itself.")
    } else {
        depends_on_broken(names[index], names[other])
    }
}

pub fn depends_on_broken(view: &Name, other: &Name) -> Problem {
    Reason::InvalidView
        .at(object(view), format!("the query reads view {other}, which has a problem"))
        .fix("Fix that view first.")
}

/// No row has been read, so the server's message can only quote the query.
pub fn rejection(request: &ViewRequest, view: &Name, error: &Failure) -> Result<Problem> {
    let problem = explain(Side::Target, object(view), error);
    let Some(refusal) = error
        .as_db_error()
        .filter(|_| !is_about_the_server(&problem) && problem.reason != Reason::Blocked)
    else {
        return Err(problem);
    };
    if problem.reason == Reason::MissingPrivilege {
        return Ok(problem.fix(
            "Grant the target user the privilege. Checking a view needs TEMPORARY on the database.",
        ));
    }
    let fix = match (refusal.hint(), refusal.code()) {
        (_, &SqlState::UNDEFINED_TABLE) => Reason::InvalidView.remedy(),
        (_, &SqlState::DUPLICATE_COLUMN) => {
            "Give each of the query's columns a name of its own, with AS."
        }
        (Some(hint), _) => hint,
        (None, &SqlState::UNDEFINED_COLUMN) => {
            "Correct the query. If the column was renamed or dropped on the source, the query has to follow."
        }
        (None, _) => "Correct the query. To find the mistake, run it on the target.",
    };
    let detail = format!("the target rejects the query: {}", refusal.message());
    let problem = Reason::InvalidView.at(object(view), detail).fix(fix);
    if *refusal.code() != SqlState::UNDEFINED_COLUMN {
        return Ok(problem);
    }
    let words = Vec::from_iter(refusal.message().split([' ', '.', '"']));
    for plan in &request.mirrors {
        let excluded = plan.source.columns.iter().find(|column| {
            words[1..].contains(&&*column.name) && plan.source_position(&column.name).is_none()
        });
        if let Some(column) = excluded {
            return Ok(not_replicated(view, &plan.target, &column.name));
        }
    }
    Ok(problem)
}

pub fn not_replicated(view: &Name, table: &Name, column: &str) -> Problem {
    Reason::InvalidView
        .at(object(view), format!("the query uses column {column} of {table}, which the pipeline does not replicate"))
        .fix("Take the column out of the query, or change excludeColumns or includeColumns so that it is replicated.")
}

/// A user's query that is known to stay inside its parentheses.
struct QueryText {
    /// Where the user has given a view's schema, this has the temporary one.
    sql: String,
    qualified_views: Vec<Name>,
    /// The views whose names are among its words.
    mentions: Vec<usize>,
    clock_words: Vec<String>,
}

impl QueryText {
    fn new(query: &str, views: &[&Name]) -> Result<Self, String> {
        let tokens = Tokenizer::new(&PostgreSqlDialect {}, query).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| format!("the query cannot be read: {error}"))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let mut end = query.len();
        while let Some(last) = tokens.pop_if(|last| last.token == Token::SemiColon) {
            end = offset(query, last.span.start);
        }
        let first = tokens.iter().find(|token| token.token != Token::LParen).and_then(word);
        let is_select = first
            .is_some_and(|first| ["select", "with", "table", "values"].contains(&first.as_str()));
        let mut depth = 0;
        let escapes = tokens.iter().any(|token| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth < 0 || token.token == Token::SemiColon
        });
        if !is_select || escapes || query.contains('\0') {
            return Err("the query must be exactly one SELECT".into());
        }

        let words = Vec::from_iter(tokens.iter().map(word));
        let mut sql = query[..end].to_owned();
        let mut qualified_views = Vec::new();
        for index in (2..tokens.len()).rev() {
            let is_view = |view: &&&Name| {
                words[index - 2].as_ref() == Some(&view.schema)
                    && words[index].as_ref() == Some(&view.name)
            };
            if tokens[index - 1].token == Token::Period
                && let Some(&view) = views.iter().find(is_view)
            {
                qualified_views.push(view.clone());
                sql.replace_range(
                    offset(query, tokens[index - 2].span.start)
                        ..offset(query, tokens[index].span.start),
                    "pg_temp.",
                );
            }
        }
        let mentions = (0..views.len())
            .filter(|&view| words.iter().flatten().any(|word| *word == views[view].name));
        let clock_words = tokens.iter().filter_map(clock_word).collect();
        Ok(Self { sql, qualified_views, mentions: mentions.collect(), clock_words })
    }
}

/// An identifier, as the server would look it up.
fn word(token: &TokenWithSpan) -> Option<String> {
    let Token::Word(word) = &token.token else { return None };
    Some(if word.quote_style.is_some() {
        word.value.clone()
    } else {
        word.value.to_ascii_lowercase()
    })
}

fn clock_word(token: &TokenWithSpan) -> Option<String> {
    let Token::SingleQuotedString(text) = &token.token else { return None };
    let first = text.split_whitespace().next()?.to_lowercase();
    ["now", "today", "tomorrow", "yesterday"].contains(&first.as_str()).then(|| token.to_string())
}

fn offset(text: &str, location: Location) -> usize {
    let line: usize =
        text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
    line + text[line..]
        .chars()
        .take(location.column as usize - 1)
        .map(char::len_utf8)
        .sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_gets_the_temporary_schema_and_a_query_loses_its_last_semicolon() {
        let view = Name::new("reports", "Totals");
        let text = QueryText::new(
            "SELECT 'é;'\r\nFROM REPORTS . \"Totals\", reports.t; -- done\n",
            &[&view],
        )
        .unwrap();
        assert_eq!(text.sql, "SELECT 'é;'\r\nFROM pg_temp.\"Totals\", reports.t");
        assert_eq!(text.mentions, [0]);
    }

    #[test]
    fn anything_but_one_select_is_refused() {
        for query in [
            "",
            "-- nothing",
            "DELETE FROM t",
            "SELECT 1; SELECT 2",
            "SELECT 1) AS a, (SELECT 2",
            "SELECT '",
        ] {
            assert!(QueryText::new(query, &[]).is_err(), "{query}");
        }
    }
}
