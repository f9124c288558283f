#pragma once

#include "journal/journal.h"

namespace stockade::journal {

// Opens the file, or makes it, and keeps every other Stockade out of it. A file that is damaged, is of a
// newer format or is some other database is refused and left as it is. So is any file until the first
// commit. `vfs` names an SQLite VFS.
base::Result<std::unique_ptr<Journal>> open_sqlite_journal(const std::string& path,
                                                           const char* vfs = nullptr);

// Marks a store that has been copied to PostgreSQL, so that nothing opens it again.
base::Result<> mark_sqlite_store_migrated(const std::string& path);

}  // namespace stockade::journal
