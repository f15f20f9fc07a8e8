package contract

// DatabaseAway is the error type of an attempt to post a webhook that could not read its address.
const DatabaseAway = "databaseAway"
