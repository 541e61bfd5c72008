//! Splits a view's query into stages that can each be maintained in one of a few ways.
//!
//! A subquery that groups, sorts or combines rows and stands by itself gets a hidden table. Any other stays
//! where it is, and `triggers.rs` works out which rows a change in it can affect.

mod functions;
mod indexes;
mod rewrite;
mod totals;
mod triggers;

use std::collections::HashMap;

pub use functions::Functions;
pub use rewrite::break_ties;
use rewrite::{flatten, select_all};
use totals::Totals;
use triggers::Triggers;

use super::catalog::Describer;
use super::stage::{
    Branch, Index, Method, Relation, Scope, Source, Stage, Trigger, numbered, union_all,
};
use super::syntax::{Body, Distinct, Expr, FromItem, Output, Query, Select, TableRef, Unsupported};
use crate::model::Name;
use crate::postgres::connect::Reply;
use crate::postgres::error::Failure;

const MAX_STAGES: usize = 50;

pub enum Refusal {
    Unsupported(Unsupported),
    /// The server has refused a derived query, or could not be asked.
    Failure(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

type Derived<T> = Result<T, Refusal>;

pub struct Deriver<'a> {
    describer: &'a Describer<'a>,
    functions: &'a Functions,
    /// The hidden tables' names start with this.
    prefix: String,
    relations: HashMap<Name, Relation>,
    stages: Vec<Stage>,
    /// The table of each query that has one, by the query's text.
    known: HashMap<String, Name>,
}

impl<'a> Deriver<'a> {
    pub fn new(
        describer: &'a Describer<'a>,
        functions: &'a Functions,
        prefix: String,
        inputs: Vec<Relation>,
    ) -> Self {
        let relations = inputs.into_iter().map(|input| (input.name.clone(), input)).collect();
        Self { describer, functions, prefix, relations, stages: Vec::new(), known: HashMap::new() }
    }

    /// Returns the stages in an order in which each reads only earlier ones. The last has the query's result.
    pub async fn derive(mut self, query: Query) -> Derived<Vec<Stage>> {
        self.store(query).await?;
        Ok(self.stages)
    }

    /// Returns a table that has exactly the query's result.
    async fn store(&mut self, query: Query) -> Derived<Name> {
        let text = query.to_string();
        if let Some(table) = self.known.get(&text) {
            return Ok(table.clone());
        }
        let table = Box::pin(self.store_anew(query)).await?;
        self.known.insert(text, table.clone());
        Ok(table)
    }

    async fn store_anew(&mut self, mut query: Query) -> Derived<Name> {
        if query.limit.is_some() {
            return self.store_limited(query).await;
        }
        let mut select = match query.body {
            Body::Select(select) => select,
            Body::UnionAll(branches) => return self.store_union(branches).await,
        };
        if !matches!(select.distinct, Distinct::On(_)) {
            query.order.clear();
        }
        if query.order.is_empty() {
            flatten(&mut select, self.functions);
        }
        if select.distinct == Distinct::Rows {
            return self.store(rewrite::distinct_as_groups(select, self.functions)).await;
        }
        query.body = Body::Select(select);
        self.store_subqueries(&mut query).await?;
        let Body::Select(select) = &query.body else { unreachable!("it was one above") };
        if self.functions.plain(&query).is_some() {
            return self.add(&[query], Method::Rows, None).await;
        }
        if self.functions.is_grouped(select)
            && let Some(totals) =
                Totals::split(self.describer, self.functions, &query, &self.next_name()).await?
        {
            let key_count = totals.keys.len();
            let method = Method::Totals { keys: totals.keys, roles: totals.roles };
            let table = self.add(&[totals.partial], method, Some((0..key_count).collect())).await?;
            return self.store_partitions(totals.finishing, Some(table)).await;
        }
        self.store_partitions(query, None).await
    }

    /// The rows are all kept, with an index in their order, and the first are selected again after each change.
    async fn store_limited(&mut self, query: Query) -> Derived<Name> {
        let mut query = break_ties(query);
        self.store_subqueries(&mut query).await?;
        let table =
            self.add(std::slice::from_ref(&query), Method::Partitions(Vec::new()), None).await?;
        let index = indexes::for_order(&query, &self.relations);
        self.stages.last_mut().expect("it was just added").indexes.extend(index);
        Ok(table)
    }

    async fn store_union(&mut self, branches: Vec<Query>) -> Derived<Name> {
        let mut plain = Vec::new();
        for mut branch in branches {
            if self.functions.plain(&branch).is_some() {
                branch.order.clear();
                self.store_subqueries(&mut branch).await?;
                plain.push(branch);
            } else {
                plain.push(self.read_from_table(branch).await?);
            }
        }
        self.add(&plain, Method::Rows, None).await
    }

    /// `totals` is the table of totals that the query reads, if it is the last step of a grouping.
    async fn store_partitions(&mut self, mut query: Query, totals: Option<Name>) -> Derived<Name> {
        let names = query.output_names();
        let Body::Select(select) = &mut query.body else {
            unreachable!("a union is not partitioned")
        };
        let keys = rewrite::partition_keys(select, self.functions);
        let mut positions = Vec::new();
        for key in &keys {
            let found = select.outputs.iter().position(|output| output.expr.bare() == key.bare());
            positions.push(found.unwrap_or(select.outputs.len()));
            if found.is_none() {
                select.outputs.push(Output { expr: key.clone(), name: "key".into() });
            }
        }
        let has_extra_columns = select.outputs.len() > names.len();
        let reads_only_totals = select.exprs().all(|expr| expr.subqueries().is_empty());
        let method =
            if totals.is_some() && !keys.is_empty() && keys == select.groups && reads_only_totals {
                Method::Groups
            } else {
                Method::Partitions(keys.iter().map(Expr::to_string).collect())
            };
        let table = self
            .add(&[query], method, Some(positions).filter(|positions| !positions.is_empty()))
            .await?;
        if has_extra_columns {
            self.add(&[read_table(table, names)], Method::Rows, None).await
        } else {
            Ok(table)
        }
    }

    /// Gives a table to each subquery that needs one, at any depth.
    async fn store_subqueries(&mut self, query: &mut Query) -> Derived<()> {
        let mut nested =
            Vec::from_iter(query.order.iter_mut().flat_map(|sort| sort.expr.subqueries_mut()));
        match &mut query.body {
            Body::UnionAll(branches) => nested.extend(branches),
            Body::Select(select) => {
                let (from, exprs) = select.parts_mut();
                nested.extend(exprs.flat_map(Expr::subqueries_mut));
                for item in from {
                    self.store_item(item).await?;
                }
            }
        }
        self.store_nested(nested).await
    }

    async fn store_nested(&mut self, subqueries: Vec<&mut Query>) -> Derived<()> {
        for subquery in subqueries {
            if subquery.free_aliases().is_empty() && self.functions.plain(subquery).is_none() {
                *subquery = self.read_from_table(subquery.clone()).await?;
            } else {
                Box::pin(self.store_subqueries(subquery)).await?;
            }
        }
        Ok(())
    }

    async fn store_item(&mut self, item: &mut FromItem) -> Derived<()> {
        match item {
            FromItem::Table(_) => {}
            FromItem::Generated { text, .. } => self.store_nested(text.subqueries_mut()).await?,
            FromItem::Subquery { query, .. } if !query.free_aliases().is_empty() => {
                Box::pin(self.store_subqueries(query)).await?;
            }
            FromItem::Subquery { query, alias, columns, .. } => {
                let columns = rewrite::renamed(query, columns);
                let name = self.store((**query).clone()).await?;
                *item = FromItem::Table(TableRef { name, alias: alias.clone(), columns });
            }
            FromItem::Join(join) => {
                Box::pin(self.store_item(&mut join.left)).await?;
                Box::pin(self.store_item(&mut join.right)).await?;
                self.store_nested(join.on.iter_mut().flat_map(Expr::subqueries_mut).collect())
                    .await?;
            }
        }
        Ok(())
    }

    async fn read_from_table(&mut self, query: Query) -> Derived<Query> {
        let names = query.output_names();
        Ok(read_table(self.store(query).await?, names))
    }

    fn next_name(&self) -> Name {
        Name::new("", format!("{}_{}", self.prefix, self.stages.len()))
    }

    /// Adds a stage for the union of some SELECTs. Without a `key`, its rows are found by all their columns.
    async fn add(
        &mut self,
        queries: &[Query],
        method: Method,
        key: Option<Vec<usize>>,
    ) -> Derived<Name> {
        let width = queries[0].output_names().len();
        if self.stages.len() == MAX_STAGES || width == 0 {
            let construct =
                if width == 0 { "a subquery without columns" } else { "too many subqueries" };
            return Err(Refusal::Unsupported(construct.into()));
        }
        let mut branches = Vec::new();
        let mut indexes: Vec<Index> = Vec::new();
        for query in queries {
            let Body::Select(select) = &query.body else { unreachable!("a branch is one SELECT") };
            let mut source = Triggers { relations: &self.relations, functions: self.functions }
                .source(query, select);
            describe_matches(self.describer, &mut source).await?;
            indexes.extend(indexes::for_lookups(query, &method, self.functions, &self.relations));
            branches.push(Branch {
                head: select.head(),
                source,
                tail: select.tail() + &query.tail(),
            });
        }
        let name = self.next_name();
        let sql = union_all(branches.iter().map(|branch| branch.sql(&Scope::of("true"))));
        let columns = self.describer.declare(&name.name, &sql, width).await?;
        let key = key.unwrap_or((0..width).collect());
        let table = Relation { name: name.clone(), columns, key, is_hashed: true };
        self.relations.insert(name.clone(), table.clone());
        self.stages.push(Stage { table, branches, method, indexes });
        Ok(name)
    }
}

async fn describe_matches(describer: &Describer<'_>, source: &mut Source) -> Reply<()> {
    for trigger in &mut source.triggers {
        if let Trigger::Match(matched) = trigger {
            matched.columns = describer.types(&matched.inner_exprs, &matched.inner.from).await?;
            Box::pin(describe_matches(describer, &mut matched.inner)).await?;
        }
    }
    Ok(())
}

/// Selects the first columns of a hidden table, under these names.
fn read_table(name: Name, names: Vec<String>) -> Query {
    let alias = name.name.clone();
    let outputs = select_all(&alias, &numbered(names.len()), names);
    let from = vec![FromItem::Table(TableRef { name, alias, columns: Vec::new() })];
    Select { outputs, from, ..Select::default() }.into()
}
