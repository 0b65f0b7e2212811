// Package hooks reads a package's shipped hooks and their manifest, and runs
// the installed hooks of an event.
//
// A hook is named by its path below the hooks folder, with slashes, such as
// "reconcile.d/10-pods-restart".
package hooks
