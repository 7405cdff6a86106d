// SPDX-License-Identifier: GPL-2.0
/* These are inlines in a kernel with no debugfs. */

#include <linux/debugfs.h>

struct dentry *shim_debugfs_create_dir(const char *name, struct dentry *parent)
{
	return debugfs_create_dir(name, parent);
}

void shim_debugfs_create_file(const char *name, struct dentry *parent, void *data,
			      const struct debugfs_short_fops *fops)
{
	debugfs_create_file(name, 0600, parent, data, fops);
}

void shim_debugfs_remove(struct dentry *dentry) { debugfs_remove(dentry); }
void *shim_file_private_data(const struct file *file) { return file->private_data; }
