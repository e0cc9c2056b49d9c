package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// VerifyLog checks the log of a hub that is not running.
func VerifyLog(ctx context.Context, path string) (v1alpha1.Audit, error) {
	return withStoppedHub(ctx, path, func(d *dataDir) (v1alpha1.Audit, error) { return d.verify(ctx) })
}

// RebuildLog repairs the projections of a hub that is not running.
func RebuildLog(ctx context.Context, path string) (v1alpha1.Rebuilt, error) {
	return withStoppedHub(ctx, path, func(d *dataDir) (v1alpha1.Rebuilt, error) {
		repaired, err := d.store.Rebuild(ctx, store.Request{Actor: "hub:rebuild"})
		return v1alpha1.Rebuilt{Repaired: repaired}, err
	})
}

// withStoppedHub makes no hub where there is none.
func withStoppedHub[T any](ctx context.Context, path string, use func(*dataDir) (T, error)) (result T, err error) {
	if _, err := os.Stat(filepath.Join(path, logFile)); err != nil {
		return result, fmt.Errorf("--data-dir holds no hub: %w", err)
	}
	d, err := lockDataDir(path)
	if errors.Is(err, errInUse) {
		return result, fmt.Errorf("a hub is running in %s; leave out --data-dir, and give --kubeconfig %s", path, filepath.Join(path, kubeconfigFile))
	} else if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.loadStore(ctx, ""); err != nil {
		return result, err
	}
	return use(d)
}

// verify goes on past a fault in the database's structure, since the events may say more.
func (d *dataDir) verify(ctx context.Context) (v1alpha1.Audit, error) {
	broken := d.log.CheckStructure(ctx)
	audit, err := d.store.Verify(ctx)
	if err != nil {
		return audit, errors.Join(broken, err)
	}
	if broken != nil {
		audit.Damage.Count, audit.Damage.First = audit.Damage.Count+1, append(audit.Damage.First, broken.Error())
	}
	return audit, nil
}
