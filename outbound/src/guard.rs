//! Which URLs and addresses may be contacted. Nothing here does I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::Uri;
use ipnet::{Ipv4Net, Ipv6Net};
use url::{Host, Url};

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

const fn v6([first, second, third]: [u16; 3], prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, third, 0, 0, 0, 0, 0), prefix)
}

const SPECIAL_V4: [Ipv4Net; 19] = [
    v4([0, 0, 0, 0], 8),        // this network
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carrier-grade NAT
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // not IANA's: Azure's host agent, reachable only from inside
    v4([169, 254, 0, 0], 16),   // link-local
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 31, 196, 0], 24),  // AS112
    v4([192, 52, 193, 0], 24),  // multicast tunnels
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([192, 175, 48, 0], 24),  // AS112
    v4([198, 18, 0, 0], 15),    // benchmarks
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 4),      // multicast
    v4([240, 0, 0, 0], 4),      // reserved, and broadcast
];

/// Loopback, unique-local, link-local, multicast and the rest all lie outside this.
const GLOBAL_UNICAST: Ipv6Net = v6([0x2000, 0, 0], 3);
const SPECIAL_GLOBAL_UNICAST: [Ipv6Net; 5] = [
    v6([0x2001, 0, 0], 23),         // protocol assignments, Teredo among them
    v6([0x2001, 0xdb8, 0], 32),     // documentation
    v6([0x2620, 0x4f, 0x8000], 48), // AS112
    v6([0x3ffe, 0, 0], 16),         // the former 6bone
    v6([0x3fff, 0, 0], 20),         // documentation
];
const NAT64: Ipv6Net = v6([0x64, 0xff9b, 0], 96);
const SIX_TO_FOUR: Ipv6Net = v6([0x2002, 0, 0], 16);

/// False for every special-purpose range. An IPv6 address that carries an IPv4 one is judged by that.
pub fn is_public(address: IpAddr) -> bool {
    let carried = |bits: u128| is_public(Ipv4Addr::from_bits(bits as u32).into());
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => carried(address.to_bits()),
        IpAddr::V6(address) if SIX_TO_FOUR.contains(&address) => carried(address.to_bits() >> 80),
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !SPECIAL_GLOBAL_UNICAST.iter().any(|range| range.contains(&address))
        }
    }
}

/// Never repeats the URL, whose path is often a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("the URL is not valid: {0}")]
    Invalid(url::ParseError),
    #[error("the URL is too long or has a character that must be percent-encoded")]
    Unsendable,
    #[error("the URL must begin with https:// or http://")]
    Scheme,
    #[error("the URL must not hold a user name or password")]
    Credentials,
    #[error("the URL uses plain HTTP, which needs allow_private")]
    PlainHttp,
    #[error("the URL names a private, loopback or reserved address, which needs allow_private")]
    PrivateAddress,
}

/// Gives the URL in its normal form. A host name is judged later, by the addresses that it resolves to.
pub fn check_url(url: &str, allow_private: bool) -> Result<Uri, UrlError> {
    let mut url = Url::parse(url).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => UrlError::Scheme,
        other => UrlError::Invalid(other),
    })?;
    if !matches!(url.scheme(), "https" | "http") {
        return Err(UrlError::Scheme);
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(UrlError::Credentials);
    }
    if url.port() == Some(0) {
        return Err(UrlError::Invalid(url::ParseError::InvalidPort));
    }
    if !allow_private && !url.host().is_some_and(may_be_public) {
        return Err(UrlError::PrivateAddress);
    }
    if !allow_private && url.scheme() == "http" {
        return Err(UrlError::PlainHttp);
    }
    url.set_fragment(None);
    Uri::try_from(String::from(url)).map_err(|_| UrlError::Unsendable)
}

fn may_be_public(host: Host<&str>) -> bool {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() != Some("localhost"),
        Host::Ipv4(address) => is_public(address.into()),
        Host::Ipv6(address) => is_public(address.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_addresses(addresses: &str, expected: bool) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn special_ranges_are_private_to_their_edges() {
        check_addresses(
            "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255
             168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.255 192.0.2.1 192.31.196.1
             192.52.193.1 192.88.99.1 192.168.0.0 192.168.255.255 192.175.48.1 198.18.0.0 198.19.255.255
             198.51.100.1 203.0.113.1 224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255
             :: ::1 ::8.8.8.8 64:ff9b:1::808:808 100::1 2001::1 2001:1ff::1 2001:db8::1 2620:4f:8000::1 3ffe::1
             3fff:fff::1 5f00::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1",
            false,
        );
        check_addresses(
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
             169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0
             223.255.255.255 2001:200::1 2001:db9::1 2606:4700::1111 3fff:1000::1",
            true,
        );
    }

    #[test]
    fn an_address_inside_another_is_judged_by_itself() {
        check_addresses(
            "::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: 2002:c0a8:101::808:808",
            false,
        );
        check_addresses("::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::7f00:1", true);
    }

    #[test]
    fn private_hosts_need_permission_in_any_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. %31%32%37.0.0.1 １２７.０.０.１ 0 [::1]
                     [::ffff:7f00:1] 10.0.0.1:8443 localhost LOCALHOST. app.localhost";
        for host in hosts.split_whitespace() {
            let url = format!("https://{host}/hook");
            assert_eq!(check_url(&url, false), Err(UrlError::PrivateAddress), "{host}");
            assert!(check_url(&url, true).is_ok(), "{host}");
        }
    }

    #[test]
    fn a_refusal_names_the_cause_and_not_the_url() {
        for (url, expected) in [
            ("http://example.com/hush", UrlError::PlainHttp),
            ("ftp://example.com/hush", UrlError::Scheme),
            ("example.com/hush", UrlError::Scheme),
            ("example.com:443/hush", UrlError::Scheme),
            ("https://hush@example.com/", UrlError::Credentials),
            ("https://:hush@example.com/", UrlError::Credentials),
            ("https://example.com:0/hush", UrlError::Invalid(url::ParseError::InvalidPort)),
            ("https://example.com:65536/hush", UrlError::Invalid(url::ParseError::InvalidPort)),
            (&format!("https://example.com/{}", "hush".repeat(20_000)), UrlError::Unsendable),
        ] {
            assert_eq!(check_url(url, false), Err(expected));
            assert!(!expected.to_string().contains("hush"));
        }
    }

    #[test]
    fn urls_as_people_type_them_come_out_clean() {
        for (url, expected) in [
            (" HTTPS://Example.COM:443/Hook?a=b#part\r\n", "https://example.com/Hook?a=b"),
            ("https://bücher.example/a b", "https://xn--bcher-kva.example/a%20b"),
            ("https://localhost.example", "https://localhost.example/"),
        ] {
            assert_eq!(check_url(url, false).unwrap().to_string(), expected);
        }
    }
}
