#pragma once

// The numbers of PostgreSQL's own types, which its pg_type.dat fixes.

#include <postgres_ext.h>

namespace stockade::backend::postgres {

inline constexpr Oid bool_oid = 16;
inline constexpr Oid bytea_oid = 17;
inline constexpr Oid int8_oid = 20;
inline constexpr Oid int2_oid = 21;
inline constexpr Oid int4_oid = 23;
inline constexpr Oid text_oid = 25;
inline constexpr Oid json_oid = 114;
inline constexpr Oid float4_oid = 700;
inline constexpr Oid float8_oid = 701;
inline constexpr Oid bytea_array_oid = 1001;
inline constexpr Oid name_array_oid = 1003;
inline constexpr Oid int4_array_oid = 1007;
inline constexpr Oid text_array_oid = 1009;
inline constexpr Oid int8_array_oid = 1016;
inline constexpr Oid varchar_oid = 1043;
inline constexpr Oid date_oid = 1082;
inline constexpr Oid timestamp_oid = 1114;
inline constexpr Oid timestamptz_oid = 1184;
inline constexpr Oid numeric_oid = 1700;
inline constexpr Oid uuid_oid = 2950;
inline constexpr Oid jsonb_oid = 3802;

// Objects below this are part of PostgreSQL itself.
inline constexpr Oid first_user_oid = 16384;

}  // namespace stockade::backend::postgres
