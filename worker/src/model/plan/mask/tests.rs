use std::collections::HashSet;

use proptest::prelude::*;

use super::*;

fn mask(mask: Mask, value: &str) -> String {
    masked_text(mask, &MaskKey::new(b"a key of some length"), value.as_bytes())
}

/// Targets store these results, and later releases have to give the same.
#[test]
fn results_stay_as_they_were_stored() {
    use Mask::*;
    let results = [Email, FirstName, LastName, FullName, Phone, Scramble]
        .map(|sort| mask(sort, "Ab-12 Éß Жук 東京 ĳǅ, and more than thirty-two letters in all"));
    let expected = [
        "bruno.okafor.tfzehzrlnxvvo@example.org",
        "Liam",
        "Ibrahim",
        "Camila Petrov",
        "444-555-0167",
        "Po-06 Öß Мря 项颍 ĳǏ, euc nfgw azoc jhryfe-evf rhkamdt ww abb",
    ];
    assert_eq!(results, expected);
}

#[test]
fn scrambling_gives_every_short_text_another_of_its_own() {
    let letters = || ('a'..='z').chain('0'..='9').chain('\u{610}'..='\u{66f}');
    let pairs =
        letters().flat_map(|first| letters().map(move |second| format!("{first}-{second}")));
    let mut results = HashSet::new();
    for text in pairs.chain(letters().map(String::from)) {
        let result = mask(Mask::Scramble, &text);
        assert_ne!(result, text);
        assert!(results.insert(result), "{text}");
    }
}

#[test]
fn a_name_is_never_its_own_mask() {
    let names =
        HashSet::<String>::from_iter((0..2000).map(|n| mask(Mask::FirstName, &n.to_string())));
    assert_eq!(names.len(), 96);
    for name in names {
        assert_ne!(mask(Mask::FirstName, &name), name);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn scrambling_keeps_length_case_and_punctuation(text in "[ -~]{0,80}|\\PC{0,20}") {
        let result = mask(Mask::Scramble, &text);
        let shape = |text: &str| Vec::from_iter(text.chars().map(|c| match c {
            'a'..='z' => 'a',
            'A'..='Z' => 'A',
            '0'..='9' => '0',
            _ if c.is_ascii() => c,
            _ => 'é',
        }));
        prop_assert_eq!(shape(&result), shape(&text));
        prop_assert_eq!(result.len(), text.len());
        prop_assert_eq!(mask(Mask::Scramble, &text.to_ascii_uppercase()), result.to_ascii_uppercase());
    }

    #[test]
    fn a_realistic_value_is_within_its_stated_length(value in "\\PC{1,30}") {
        use realistic::*;
        for (sort, chars) in [
            (Mask::Email, EMAIL_CHARS),
            (Mask::FirstName, FIRST_NAME_CHARS),
            (Mask::LastName, LAST_NAME_CHARS),
            (Mask::FullName, FULL_NAME_CHARS),
            (Mask::Phone, PHONE_CHARS),
        ] {
            prop_assert!((1..=chars as usize).contains(&mask(sort, &value).len()));
        }
    }
}
