//! Lists: `limit`, `cursor`, `items` and `next_cursor`.

use std::ops::RangeInclusive;

use axum::Json;
use hookledger_schemas::Position;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use super::input::Parameters;
use crate::problem::Problem;

const DEFAULT_LIMIT: usize = 50;
pub const HIGHEST_LIMIT: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl<T> List<T> {
    pub fn new(items: Vec<T>, next_cursor: Option<impl ToString>) -> Json<Self> {
        Json(Self { items, next_cursor: next_cursor.map(|cursor| cursor.to_string()) })
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// 50 unless given; at most 1000.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: usize,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl Paging {
    pub fn take(parameters: &mut Parameters) -> Answer<Self> {
        match parameters.take("limit")?.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=HIGHEST_LIMIT => Ok(Self { limit, cursor: parameters.take("cursor")? }),
            _ => Err(Problem::invalid(format_args!("limit: must be from 1 to {HIGHEST_LIMIT}"))),
        }
    }

    /// For a list that takes no other parameter.
    pub fn only(mut parameters: Parameters) -> Answer<Self> {
        let paging = Self::take(&mut parameters)?;
        parameters.finish().map(|()| paging)
    }

    /// The last position of the page before.
    pub fn position(&self) -> Answer<Option<Position>> {
        let position =
            self.cursor.as_ref().map(|cursor| cursor.parse::<i64>().ok().and_then(|cursor| cursor.try_into().ok()));
        position
            .map(|position| position.ok_or_else(|| Problem::invalid("cursor: it is not from this list")))
            .transpose()
    }

    /// The positions that are left of a list that has the newest first.
    pub fn older(&self) -> Answer<RangeInclusive<Position>> {
        Ok(0..=self.position()?.unwrap_or(Position::MAX).saturating_sub(1))
    }

    /// One page of objects that come in the order of their names, and its cursor.
    pub fn named<N: AsRef<str>, O>(&self, objects: impl Iterator<Item = (N, O)>) -> (Vec<(N, O)>, Option<String>) {
        let after = self.cursor.as_deref().unwrap_or_default();
        let mut page: Vec<_> = objects.filter(|(name, _)| name.as_ref() > after).take(self.limit + 1).collect();
        let cursor = page.get(self.limit).and(page.get(self.limit - 1)).map(|(name, _)| name.as_ref().to_owned());
        page.truncate(self.limit);
        (page, cursor)
    }

    /// That page, for objects that are shown one by one.
    pub fn by_name<N: AsRef<str>, O, T>(
        &self,
        objects: impl Iterator<Item = (N, O)>,
        show: impl Fn(N, O) -> Answer<T>,
    ) -> Answer<Json<List<T>>> {
        let (page, cursor) = self.named(objects);
        Ok(List::new(page.into_iter().map(|(name, object)| show(name, object)).collect::<Answer<_>>()?, cursor))
    }

    /// One page of positions, and its cursor.
    pub fn by_position<E>(
        &self,
        positions: impl Iterator<Item = Result<Position, E>>,
    ) -> Result<(Vec<Position>, Option<Position>), E> {
        let mut page = positions.take(self.limit + 1).collect::<Result<Vec<_>, _>>()?;
        let cursor = page.get(self.limit).and(page.get(self.limit - 1)).copied();
        page.truncate(self.limit);
        Ok((page, cursor))
    }
}
