//! What Kafka sources and sinks share: a topic's address, and a client's settings.

use std::fmt;

use crate::error::{Result, refuse};

#[derive(Clone, PartialEq)]
pub(crate) struct Topic {
    brokers: String,
    pub name: String,
}

impl Topic {
    /// `None` unless the text is an address.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(None) };
        if rest.contains(['@', '?']) {
            refuse!("an address takes no password and no settings; give them in --kafka-config");
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|char| char.is_ascii_alphanumeric() || "._-".contains(char))
        };
        match rest.split_once('/').filter(|(brokers, name)| scheme == "kafka" && !brokers.is_empty() && is_name(name)) {
            None => refuse!("{text}: write a topic as kafka://HOST:PORT/TOPIC, with commas between several brokers"),
            Some(_) if cfg!(not(feature = "kafka")) => refuse!(
                "this build has no Kafka support; install the Python package, or run: cargo install --path . --locked --features kafka"
            ),
            Some((brokers, name)) => Ok(Some(Self { brokers: brokers.into(), name: name.into() })),
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "kafka://{}/{}", self.brokers, self.name)
    }
}

#[cfg(feature = "kafka")]
pub(super) use client::{Hush, client};

#[cfg(feature = "kafka")]
mod client {
    use std::fmt::Display;

    use rdkafka::config::FromClientConfigAndContext;
    use rdkafka::error::KafkaError;
    use rdkafka::{ClientConfig, ClientContext};

    use super::Topic;
    use crate::error::{Error, Result, refuse};
    use crate::plan::StreamOptions;

    /// Takes the values of secret properties out of librdkafka's messages.
    #[derive(Clone)]
    pub(in crate::io) struct Hush(Vec<String>);

    impl Hush {
        pub fn say(&self, message: impl Display) -> String {
            self.0.iter().fold(message.to_string(), |message, secret| message.replace(secret, "(hidden)"))
        }
    }

    /// A client with the user's properties over the `defaults`. The `fixed` ones keep edgetide's promises.
    pub(in crate::io) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        topic: &Topic,
        stream: &StreamOptions,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
        context: impl FnOnce(Hush) -> C,
    ) -> Result<T> {
        let file = stream
            .kafka_config
            .iter()
            .map(|path| crate::small_file::text(path, "a file of properties"))
            .next()
            .transpose()?;
        let lines = file
            .iter()
            .flat_map(|text| text.lines())
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let (mut config, mut secrets) = (ClientConfig::new(), Vec::new());
        config.set("client.id", "edgetide").set("bootstrap.servers", &topic.brokers);
        defaults.iter().chain(fixed).for_each(|(key, value)| _ = config.set(*key, *value));
        for property in lines.chain(stream.kafka.iter().map(|secret| secret.0.as_str())) {
            let is_key = |key: &str| key.chars().all(|char| char.is_ascii_alphanumeric() || "._".contains(char));
            let Some((key, value)) =
                property.split_once('=').map(|(key, value)| (key.trim(), value.trim())).filter(|(key, _)| is_key(key))
            else {
                refuse!("write each Kafka property as KEY=VALUE, on one line");
            };
            if let Some((_, own)) = fixed.iter().find(|(own_key, own)| key.ends_with(own_key) && *own != value) {
                refuse!("the Kafka property {key} must stay {own}, or events or results could be lost");
            }
            let is_secret =
                ["password", "secret", "passphrase", ".pem", ".config"].iter().any(|part| key.contains(part));
            secrets.extend(Some(value.to_owned()).filter(|value| is_secret && !value.is_empty()));
            config.set(key, value);
        }
        let hush = Hush(secrets);
        config.create_with_context(context(hush.clone())).map_err(|error| {
            Error::Plan(match error {
                // Its own text would repeat the value.
                KafkaError::ClientConfig(_, problem, key, _) => {
                    format!("the Kafka property {key}: {}", hush.say(problem))
                }
                error => format!("{topic}: {}", hush.say(error)),
            })
        })
    }
}
