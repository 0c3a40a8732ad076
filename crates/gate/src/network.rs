//! Which addresses a tool may fetch from.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use muleteer_core::{Grant, Policy};

use crate::Denial;

pub(crate) fn check_allowed(policy: &Policy) -> Result<(), Denial> {
    let reason = || format!("the policy `{}` has no network", policy.name);
    if policy.network { Ok(()) } else { Err(Denial::new("network", reason(), "do without it")) }
}

/// Allows `host` if all of its `addresses` are public, or if a grant names it.
pub(crate) fn check_host(
    host: &str,
    addresses: &[SocketAddr],
    policy: &Policy,
) -> Result<(), Denial> {
    let Some(private) = addresses.iter().find(|address| !is_public(address.ip())) else {
        return Ok(());
    };
    let with_port = format!("{host}:{}", private.port());
    let names_it = |grant: &Grant| matches!(grant, Grant::Host(granted) if [host, &with_port].iter().any(|name| granted.eq_ignore_ascii_case(name)));
    if policy.grants.iter().any(names_it) {
        return Ok(());
    }
    let reason = format!("{host} is at a private address");
    Err(Denial::new("private_address", reason, "use a public source")
        .unless(Grant::Host(with_port)))
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        // This network, multicast and reserved; a carrier's; for protocols; for benchmarks.
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
    );
    !(is_special
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4((u32::from(high) << 16 | u32::from(low)).into())
        }
        // For protocols such as Teredo, and for documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let public = "1.2.3.4 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 223.255.255.1 \
                      2606:4700::1 ::ffff:1.2.3.4 64:ff9b::102:304 2002:102:304::";
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 169.254.0.1 172.16.0.1 \
                       172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 \
                       :: ::1 ::a00:1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1 2001::1 2001:db8::1 \
                       ::ffff:127.0.0.1 ::ffff:169.254.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::";
        for (addresses, expected) in [(public, true), (private, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn one_private_address_needs_a_grant_for_that_host() {
        let addresses = ["1.2.3.4:80", "10.0.0.1:80"].map(|address| address.parse().unwrap());
        let allowed_by = |host: &str| {
            let policy = Policy { grants: vec![Grant::Host(host.into())], ..Policy::default() };
            check_host("wiki.test", &addresses, &policy).is_ok()
        };
        let grants = ["Wiki.test", "wiki.test:80", "wiki.test:81", "test", "10.0.0.1"];
        assert_eq!(grants.map(allowed_by), [true, true, false, false, false]);
    }
}
