//! The built-in functions whose result depends only on their arguments.

/// The catalog does not say which functions are deterministic, so this lists the ones that are on both
/// servers. The first two lines have the operators and type names that a bracket can also follow.
pub const DETERMINISTIC: &str = "
    and or xor not in is between like rlike regexp escape case when then else div mod of interval row binary char
    nchar decimal datetime time float double varchar
    abs acos adddate addtime ascii asin atan atan2 bin bin_to_uuid bit_count bit_length cast ceil ceiling char_length
    character_length coalesce concat concat_ws conv convert cos cot crc32 date date_add date_format date_sub datediff
    day dayname dayofmonth dayofweek dayofyear degrees elt exp export_set extract field find_in_set floor format
    from_base64 from_days from_unixtime greatest hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa insert
    instr is_ipv4 is_ipv6 is_uuid isnull json_array json_contains json_contains_path json_depth json_exists
    json_extract json_keys json_length json_object json_overlaps json_query json_quote json_search json_type
    json_unquote json_valid json_value last_day lcase least left length ln locate log log10 log2 lower lpad ltrim
    make_set makedate maketime mbrcontains mbrintersects mbrwithin md5 microsecond mid minute month monthname nullif oct
    octet_length ord period_add period_diff pi point position pow power quarter quote radians regexp_instr regexp_like
    regexp_replace regexp_substr repeat replace reverse right round rpad rtrim sec_to_time second sha sha1 sha2 sign
    sin soundex space sqrt st_astext st_contains st_distance st_distance_sphere st_geomfromtext st_intersects
    st_latitude st_longitude st_srid st_within st_x st_y str_to_date strcmp subdate substr substring substring_index
    subtime tan time_format time_to_sec timediff timestamp timestampadd timestampdiff to_base64 to_days to_seconds trim
    truncate ucase unhex unix_timestamp upper uuid_to_bin week weekday weekofyear year yearweek";
