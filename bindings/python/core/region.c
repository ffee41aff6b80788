/*
 * Registered memory. libam unmaps what it allocated when it is released, whoever still looks at it.
 * So Python sees a second mapping of those pages, which lasts as long as any view, and which turns
 * into a private copy when libam's goes.
 */
#include "memory.h"

#include <structmember.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE ((size_t)2 << 20)

struct region {
    PyObject base;
    struct job *job;
    LIST_ENTRY(region) others; /* the job's list holds a reference */
    am_mem_t *mem;
    PyObject *key;
    Py_buffer lent; /* the caller's own memory */
    char *mapping;  /* or else ours */
    char *original; /* libam's, while the two are the same pages */
    size_t size, mapped_size, views;
};

/* Aligned as libam's mappings are, so that it can have huge pages too. */
static char *map_private(size_t size)
{
    size_t slack = size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : 0;
    char *start =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return PyErr_Format(PyExc_MemoryError, "mapping %zu bytes: %s", size, strerror(errno)),
               NULL;
    if (!slack)
        return start;
    size_t lead = -(uintptr_t)start % HUGE_PAGE_SIZE;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size, slack - lead);
    madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

/* With an old size of 0, the pages stay where they are as well. Only shared ones can. */
static bool move_pages(char *from, size_t old_size, const struct region *to)
{
    return mremap(from, old_size, to->mapped_size, MREMAP_MAYMOVE | MREMAP_FIXED, to->mapping) !=
           MAP_FAILED;
}

static struct region *new_region(struct job *job)
{
    struct region *region = (struct region *)PyType_GenericAlloc(&region_type, 0);
    if (region)
        region->job = (struct job *)new_reference(job);
    return region;
}

static PyObject *enrol(struct region *region, int status)
{
    const void *key;
    size_t size;
    if (status < 0 || (status = am_mem_export(region->mem, &key, &size)) < 0)
        raise_status(region->job, status);
    else if (!(region->key = PyBytes_FromStringAndSize(key, (Py_ssize_t)size)))
        am_mem_release(region->job->am, region->mem);
    if (!region->key) {
        Py_DECREF(region);
        return NULL;
    }
    LIST_INSERT_HEAD(&region->job->regions, region, others);
    return new_reference(region);
}

static int map_twice(struct region *region, char *original)
{
    /* A refused move may unmap its target, so ask first. */
    void *trial = mremap(original, 0, region->mapped_size, MREMAP_MAYMOVE);
    if (trial != MAP_FAILED && move_pages(trial, region->mapped_size, region)) {
        region->original = original;
        return AM_OK;
    }
    if (trial != MAP_FAILED)
        munmap(trial, region->mapped_size);
    /* No neighbour can map them, so ours are as good. */
    am_mem_release(region->job->am, region->mem);
    return am_mem_register(region->job->am, region->mapping, region->size, &region->mem);
}

PyObject *allocate_region(struct job *job, PyObject *args)
{
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "n", &size))
        return NULL;
    struct region *region = new_region(job);
    if (!region)
        return NULL;
    void *original;
    int status = am_mem_alloc(job->am, (size_t)size, &original, &region->mem);
    if (status < 0)
        return enrol(region, status);
    size_t page = (size_t)getpagesize();
    region->size = (size_t)size;
    region->mapped_size = size ? (region->size + page - 1) / page * page : page;
    if ((region->mapping = map_private(region->mapped_size)))
        return enrol(region, map_twice(region, original));
    am_mem_release(job->am, region->mem);
    Py_DECREF(region);
    return NULL;
}

PyObject *register_region(struct job *job, PyObject *buffer)
{
    struct region *region = new_region(job);
    if (!region || borrow(buffer, &region->lent, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(region);
        return NULL;
    }
    return enrol(
        region, am_mem_register(job->am, region->lent.buf, (size_t)region->lent.len, &region->mem));
}

void *address_of(const struct job *job, const Py_buffer *view)
{
    const struct region *region;
    LIST_FOREACH (region, &job->regions, others) {
        size_t offset = (uintptr_t)view->buf - (uintptr_t)region->mapping;
        if (region->original && offset < region->size && (size_t)view->len <= region->size - offset)
            return region->original + offset;
    }
    return view->buf;
}

/* What the views will need, if anything. */
static int copy_for_views(const struct region *region, char **copy)
{
    *copy = NULL;
    if (!region->original || !region->views)
        return 0;
    if (!(*copy = map_private(region->mapped_size)))
        return -1;
    memcpy(*copy, region->mapping, region->size);
    return 0;
}

static void detach(struct region *region, char *copy)
{
    if (copy && !move_pages(copy, region->mapped_size, region))
        munmap(copy, region->mapped_size);
    region->original = NULL;
    region->mem = NULL;
}

static void unlist(struct region *region)
{
    LIST_REMOVE(region, others);
    PyBuffer_Release(&region->lent);
    Py_DECREF(region);
}

int detach_regions(struct job *job)
{
    struct region *region;
    LIST_FOREACH (region, &job->regions, others) {
        char *copy;
        if (copy_for_views(region, &copy) < 0)
            return -1;
        detach(region, copy);
    }
    return 0;
}

void drop_regions(struct job *job)
{
    while (!LIST_EMPTY(&job->regions))
        unlist(LIST_FIRST(&job->regions));
}

static PyObject *release(struct region *self, PyObject *Py_UNUSED(unused))
{
    char *copy;
    if (!self->mem || !self->job->am)
        Py_RETURN_NONE;
    if (copy_for_views(self, &copy) < 0)
        return NULL;
    int status = am_mem_release(self->job->am, self->mem);
    if (status < 0) {
        if (copy)
            munmap(copy, self->mapped_size);
        return raise_status(self->job, status);
    }
    detach(self, copy);
    unlist(self);
    Py_RETURN_NONE;
}

static PyObject *view(struct region *self, PyObject *Py_UNUSED(unused))
{
    if (!self->mapping || !self->mem)
        return raise_error(AM_ERR_STATE, "this memory has been released");
    return view_block(self->mapping, self->size, &self->base, &self->views);
}

static void destroy(PyObject *object)
{
    struct region *self = (struct region *)object;
    if (self->mapping)
        munmap(self->mapping, self->mapped_size);
    PyBuffer_Release(&self->lent);
    Py_XDECREF(self->key);
    Py_DECREF(self->job);
    PyObject_Free(object);
}

PyTypeObject region_type = {
    TYPE_HEAD,
    .tp_name = "libam._core.Region",
    .tp_doc = "Registered memory.",
    .tp_basicsize = sizeof(struct region),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = (PyMethodDef[]){{"release", METHOD(release), METH_NOARGS, NULL},
                                  {"view", METHOD(view), METH_NOARGS, NULL},
                                  {0}},
    .tp_members =
        (PyMemberDef[]){{"key", T_OBJECT_EX, offsetof(struct region, key), READONLY, NULL}, {0}},
    .tp_dealloc = destroy,
};
