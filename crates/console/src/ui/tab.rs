//! An open tab: its last page, how fresh that is, and where the user is in it.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use muleteer_app::view::follow::Fingerprints;
use muleteer_core::Fault;

use super::action::{Binding, WorkerFn};
use super::list::List;
use super::page::{Body, Page, Source};
use super::scroll::Scroll;
use super::workers::{Input, JobId, Workers};

/// A live page is read this often: it shows clocks, and a process may die without writing an event.
const LIVE_FOR: Duration = Duration::from_secs(1);
/// Any other page is read this often, since cooldowns end though no file changes.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// A tab waits this many times as long as its last read took, so that a busy journal cannot fill a
/// core.
const REST_FACTOR: u32 = 4;

pub(super) struct Tab {
    pub(super) name: &'static str,
    read: WorkerFn<Page>,
    /// The last page that could be read, and when.
    pub(super) page: Option<(Page, Timestamp)>,
    /// Why the last read failed. Any `page` is then stale.
    pub(super) fault: Option<Fault>,
    reading: Option<PendingRead>,
    /// Absent if the page is known to be out of date.
    last: Option<FinishedRead>,
    pub(super) query: String,
    pub(super) list: List,
    pub(super) scroll: Scroll,
    /// How many rows the body last had room for.
    pub(super) height: usize,
}

struct PendingRead {
    job_id: JobId,
    began: Instant,
    fingerprints: Fingerprints,
}

struct FinishedRead {
    at: Instant,
    took: Duration,
    fingerprints: Fingerprints,
}

impl Tab {
    pub(super) fn new((name, read): (&'static str, WorkerFn<Page>)) -> Self {
        Self {
            name,
            read,
            page: None,
            fault: None,
            reading: None,
            last: None,
            query: String::new(),
            list: List::default(),
            scroll: Scroll::default(),
            height: 0,
        }
    }

    /// How long the user has waited for the page. Absent during a routine refresh.
    pub(super) fn awaited_for(&self) -> Option<Duration> {
        let waited = self.reading.as_ref().map(|reading| reading.began.elapsed());
        self.last.is_none().then(|| waited.unwrap_or_default())
    }

    /// Forces a new read, since one that is under way may have missed the change.
    pub(super) fn invalidate(&mut self) {
        (self.reading, self.last) = (None, None);
    }

    /// Starts a read if the page may be out of date.
    pub(super) fn refresh(&mut self, workers: &mut Workers) {
        let page = self.page.as_ref().map(|(page, _)| page);
        let source = page.map_or(Source::Journal, |page| page.source);
        let is_too_soon = |last: &FinishedRead| {
            source == Source::Probe || last.at.elapsed() < last.took * REST_FACTOR
        };
        if self.reading.is_some() || self.last.as_ref().is_some_and(is_too_soon) {
            return;
        }
        let fingerprints = workers.fingerprints();
        let lifetime = if page.is_some_and(|page| page.live) { LIVE_FOR } else { FRESH_FOR };
        let is_fresh = self.last.as_ref().is_some_and(|last| {
            last.at.elapsed() < lifetime
                && last.fingerprints.others == fingerprints.others
                && (source == Source::Settings || last.fingerprints.journal == fingerprints.journal)
        });
        if !is_fresh {
            let job_id = workers.start(self.read.clone(), Input::Read);
            self.reading = Some(PendingRead { job_id, began: Instant::now(), fingerprints });
        }
    }

    pub(super) fn expects(&self, job_id: JobId) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.job_id == job_id)
    }

    pub(super) fn receive(&mut self, outcome: Result<Page, Fault>) {
        self.last = self.reading.take().map(|PendingRead { began, fingerprints, .. }| {
            FinishedRead { at: Instant::now(), took: began.elapsed(), fingerprints }
        });
        match outcome {
            Ok(page) => {
                self.scroll.is_pinned |= self.page.is_none() && page.live && page.is_log;
                (self.page, self.fault) = (Some((page, Timestamp::now())), None);
                self.filter();
            }
            Err(fault) => self.fault = Some(fault),
        }
    }

    /// The keys of the selected row, then those of the page. A page that is out of date has none.
    pub(super) fn bindings(&self) -> Vec<Binding> {
        let Some((page, _)) = self.page.as_ref().filter(|_| self.last.is_some()) else {
            return Vec::new();
        };
        let row = match &page.body {
            Body::Table(table) => self.list.row(table),
            Body::Prose(_) => None,
        };
        row.into_iter().flat_map(|row| row.bindings).chain(page.bindings.clone()).collect()
    }

    pub(super) fn step(&mut self, by: isize) {
        match self.page.as_ref().map(|(page, _)| &page.body) {
            Some(Body::Table(table)) => self.list.step(table, by),
            Some(Body::Prose(prose)) => self.scroll.step(prose, by),
            None => {}
        }
    }

    /// Narrows a table to the rows that match, and marks the matches in prose.
    pub(super) fn search(&mut self, query: String) {
        self.query = query;
        self.list.selected = 0;
        self.filter();
    }

    /// Goes to a match in prose. False if there is none.
    pub(super) fn find(&mut self, forwards: bool) -> bool {
        match self.page.as_ref().map(|(page, _)| &page.body) {
            Some(Body::Prose(prose)) if !self.query.is_empty() => {
                self.scroll.find(prose, &self.query, forwards)
            }
            _ => true,
        }
    }

    fn filter(&mut self) {
        if let Some((Page { body: Body::Table(table), .. }, _)) = &self.page {
            self.list.update(table, &self.query);
        }
    }
}
