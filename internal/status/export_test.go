package status

// ReportAt is Reporter.Report with a clock that the test sets.
var ReportAt = (*Reporter).reportAt
