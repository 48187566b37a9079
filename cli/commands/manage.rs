//! Commands that name, restore, remove and configure datasets.

use std::time::Duration;

use clap::{Args, ValueEnum};
use cullet_fragments::{Policy, REMOVAL_GRACE};
use serde_json::json;

use super::write::CommitFlags;
use crate::Context;
use crate::failure::{Failure, Result};
use crate::print::Lines;

#[derive(Args)]
#[command(after_help = "Examples:\n  cullet tag oil@3 paper-2026\n  cullet tag oil")]
pub struct Tag {
    /// The state to name, or the dataset whose tags to list or delete from
    #[arg(value_name = "REF")]
    reference: String,
    /// The name to give it
    tag: Option<String>,
    /// Delete the tag
    #[arg(short, long, requires = "tag")]
    delete: bool,
    /// Move the tag if it names another state
    #[arg(long, requires = "tag", conflicts_with = "delete")]
    force: bool,
}

impl Tag {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        match &self.tag {
            Some(tag) if !self.delete => {
                return context
                    .report(&repository.tag(&self.reference, tag, self.force)?, Lines::status);
            }
            Some(tag) => repository.untag(&self.reference, tag)?,
            None => {}
        }
        context.report(&repository.tags(&self.reference)?, |lines, tags| {
            tags.iter().try_for_each(|tag| lines.field(&tag.name, tag.head))
        })
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet revert oil@3")]
pub struct Revert {
    /// The state to bring back
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Revert {
    pub fn run(self, context: &Context) -> Result<()> {
        context.report_write(&context.open()?.revert(&self.reference, &self.commit.into())?)
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet rename oil wti")]
pub struct Rename {
    /// The dataset
    name: String,
    /// Its new name
    new_name: String,
}

impl Rename {
    pub fn run(self, context: &Context) -> Result<()> {
        context.open()?.rename(&self.name, &self.new_name)?;
        context.report(&json!({ "name": self.new_name }), |lines, _| {
            lines.line(format_args!("{} is now {}", self.name, self.new_name))
        })
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  cullet remove oil
  cullet remove oil --undo")]
pub struct Remove {
    /// The dataset
    name: String,
    /// Bring back the dataset that was last removed under this name
    #[arg(long)]
    undo: bool,
    /// For how long `gc` spares it, such as 0s or 30d [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, conflicts_with = "undo")]
    grace: Option<Duration>,
}

impl Remove {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        if self.undo {
            return context.report(&repository.undo_removal(&self.name)?, Lines::status);
        }
        let remove = || repository.remove(&self.name, self.grace.unwrap_or(REMOVAL_GRACE));
        context.report(
            &super::derive::noting_keepers(&repository, &self.name, remove)?,
            |lines, removed| {
                lines.line(format_args!(
                    "removed {0}; `cullet remove --undo {0}` brings it back until {1}",
                    removed.name, removed.until
                ))
            },
        )
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Setting {
    /// Compact when this many fragments are pending
    #[value(name = "compact-after-fragments")]
    Fragments,
    /// Compact when pending fragments carry this much, such as 16MiB
    #[value(name = "compact-after-bytes")]
    Bytes,
    /// Compact when the oldest pending fragment is this old, such as 1h
    #[value(name = "compact-after-age")]
    Age,
}

impl Setting {
    fn parse(self, text: &str) -> Result<u64, String> {
        match self {
            Setting::Fragments => text.parse().map_err(|_| "it is not a whole number".to_owned()),
            Setting::Bytes => text.parse::<bytesize::ByteSize>().map(|size| size.0),
            Setting::Age => humantime::parse_duration(text)
                .map(|age| age.as_secs())
                .map_err(|error| error.to_string()),
        }
    }

    fn show(self, value: u64) -> String {
        match self {
            Setting::Fragments => value.to_string(),
            Setting::Bytes => bytesize::ByteSize(value).to_string(),
            Setting::Age => humantime::format_duration(Duration::from_secs(value)).to_string(),
        }
    }

    fn of(self, policy: &mut Policy) -> &mut u64 {
        match self {
            Setting::Fragments => &mut policy.fragments,
            Setting::Bytes => &mut policy.bytes,
            Setting::Age => &mut policy.seconds,
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet config oil compact-after-fragments 1000")]
pub struct Config {
    /// The dataset
    name: String,
    /// The setting to show or change
    setting: Option<Setting>,
    /// Its new value
    value: Option<String>,
}

impl Config {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        let mut policy = match self.setting.zip(self.value.as_ref()) {
            Some((setting, text)) => {
                let value = setting
                    .parse(text)
                    .map_err(|cause| Failure::Refused(format!("cannot read {text:?}: {cause}")))?;
                repository.set_policy(&self.name, |policy| *setting.of(policy) = value)?
            }
            None => repository.policy(&self.name)?,
        };
        if let (Some(setting), None) = (self.setting, self.value) {
            let value = setting.of(&mut policy);
            return context.report(value, |lines, value| lines.line(setting.show(*value)));
        }
        context.report(&policy, |lines, policy| {
            let show = |setting: Setting| setting.show(*setting.of(&mut { *policy }));
            lines.line(format_args!("compact-after-fragments  {}", show(Setting::Fragments)))?;
            lines.line(format_args!("compact-after-bytes      {}", show(Setting::Bytes)))?;
            lines.line(format_args!("compact-after-age        {}", show(Setting::Age)))
        })
    }
}
