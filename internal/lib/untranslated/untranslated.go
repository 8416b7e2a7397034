// Package untranslated keeps kubectl's packages from loading their translations, which is a third of the time to start.
// It imports only i18n, so that it is initialised before the packages that use that.
package untranslated

import (
	"k8s.io/kubectl/pkg/util/i18n"
)

func init() {
	// The only error is for a second call.
	_ = i18n.SetLoadTranslationsFunc(func() error { return nil })
}
