// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "window.h"

#include <stdlib.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "owner_copy.h"

/* This part of the memory is kept free, for the packets that come while a dump gets under way. */
#define RESERVE_DIVISOR 8

/*
 * A page is not read again for seconds, if ever. Where the CPU can, these stores pass by its cache,
 * which saves fetching the old contents and leaves the cache to others.
 */
static inline void store_unit(char *to, const void *from)
{
#ifdef __SSE2__
	_mm_stream_si128((__m128i *)to, _mm_loadu_si128(from));
#else
	memcpy(to, from, ENTRY_ALIGNMENT);
#endif
}

/* Orders those stores before the unlock that shows them to the dumper, as a lock alone need not. */
static void complete_stores(void)
{
#ifdef __SSE2__
	_mm_sfence();
#endif
}

static inline char *store(char *to, const void *bytes, size_t len)
{
	const char *from = bytes;

#pragma GCC unroll 4
	for (size_t units = len / ENTRY_ALIGNMENT; units; units--) {
		store_unit(to, from);
		to += ENTRY_ALIGNMENT;
		from += ENTRY_ALIGNMENT;
	}
	if (len % ENTRY_ALIGNMENT) {
		char last[ENTRY_ALIGNMENT] = { 0 };

		memcpy(last, from, len % ENTRY_ALIGNMENT);
		store_unit(to, last);
		to += ENTRY_ALIGNMENT;
	}
	return to;
}

static inline void append(struct window *window, const void *bytes, size_t len)
{
	window->cursor = store(window->cursor, bytes, len);
}

static inline void append_entry(struct window *window, const struct entry *entry)
{
	append(window, entry, sizeof(*entry));
	window->latest_ns = MAX(window->latest_ns, entry->time_ns);
}

static void append_wrapper(struct window *window, const struct ipring_packet *packet)
{
	struct entry_wrapper wrapper = { .ip_len = packet->len };

	memcpy(wrapper.bytes, packet->wrapper, packet->wrapper_len);
	append(window, &wrapper, sizeof(wrapper));
}

static void update_newest(struct window *window)
{
	if (!window->newest)
		return;
	window->newest->end = window->cursor;
	window->newest->latest_ns = window->latest_ns;
}

static void drop_oldest(struct window *window)
{
	struct page *oldest = STAILQ_FIRST(&window->pages);

	STAILQ_REMOVE_HEAD(&window->pages, next);
	window->bytes -= oldest->size;
	pool_release(window->pool, oldest);
}

static void evict_oldest(struct window *window)
{
	const struct page *oldest = STAILQ_FIRST(&window->pages);

	if (oldest->first != oldest->end)
		window->evicted_ns = MAX(window->evicted_ns, oldest->latest_ns);
	drop_oldest(window);
}

int window_hand_over(struct window *window)
{
	struct page *page;

	update_newest(window);
	complete_stores();
	window->evicted_ns = 0;
	while ((page = STAILQ_FIRST(&window->pages))) {
		int err = dumper_write(window->dumper, page);

		if (err)
			return err;
		page->first = page->end;
		if (page == window->newest)
			break;
		drop_oldest(window);
	}
	return 0;
}

static int take_page(struct window *window, size_t size, uint64_t now_ns, struct page **page)
{
	size_t most = window->pool->limit - window->pool->limit / RESERVE_DIVISOR;
	const struct page *oldest;

	while ((oldest = STAILQ_FIRST(&window->pages)) && now_ns > window->span_ns &&
	       oldest->latest_ns < now_ns - window->span_ns)
		drop_oldest(window);
	while (window->bytes && window->bytes + size > most)
		evict_oldest(window);
	for (;;) {
		bool wait = !window->bytes || window->source_can_wait;
		int err = pool_take(window->pool, size, wait, page);

		if (err != -EAGAIN)
			return err;
		if (!wait)
			evict_oldest(window);
		else if (dumper_give_up_if_asked(window->dumper))
			return -ECANCELED;
	}
}

static int make_room(struct window *window, size_t room, uint64_t now_ns)
{
	struct page *page;
	size_t size;
	int err;

	if (room <= (size_t)(window->limit - window->cursor))
		return 0;
	size = pool_page_size(window->pool, room);
	if (size > window->pool->limit)
		return -EMSGSIZE;
	update_newest(window);
	err = window->is_wanted ? window_hand_over(window) : 0;
	if (err)
		return err;
	window->newest = NULL;
	window->cursor = window->limit = NULL;
	window->page_number++;
	err = take_page(window, size, now_ns, &page);
	if (err)
		return err;
	STAILQ_INSERT_TAIL(&window->pages, page, next);
	window->bytes += size;
	window->newest = page;
	window->cursor = page->first = page->entries;
	window->limit = (char *)page + size;
	window->latest_ns = 0;
	return 0;
}

static int add_slots(struct window *window, uint32_t count)
{
	struct noted_interface *slots = reallocarray(window->slots, count, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	memset(slots + window->slot_count, 0, (count - window->slot_count) * sizeof(*slots));
	window->slots = slots;
	window->slot_count = count;
	return 0;
}

/* Returns where the entry's bytes go. There must be room. */
static void *begin_copy(struct window *window, enum entry_kind kind, size_t len)
{
	struct entry *entry = (struct entry *)window->cursor;

	*entry = (struct entry){ .kind = kind, .len = len };
	window->cursor += entry_size(len);
	return entry + 1;
}

static inline bool has_interface(const struct window *window, const struct ipring_interface *iface)
{
	return iface->slot < window->slot_count &&
	       window->slots[iface->slot].serial == iface->serial &&
	       window->slots[iface->slot].page_number == window->page_number;
}

/*
 * An interface may be gone or renamed before its packets are written, so each page has copies.
 * Leaves this much room after the copy.
 */
static int prepare_for(struct window *window, const struct ipring_packet *packet, size_t room)
{
	const struct ipring_interface *iface = packet->iface;
	size_t len = sizeof(*iface) + strlen(iface->name) + 1;
	struct ipring_interface *copy;
	int err = iface->slot < window->slot_count ? 0 : add_slots(window, 2 * iface->slot + 1);

	if (!err)
		err = make_room(window, entry_size(len) + room, packet->time_ns);
	if (err || has_interface(window, iface))
		return err;
	copy = begin_copy(window, ENTRY_INTERFACE, len);
	*copy = *iface;
	copy->name = memcpy(copy + 1, iface->name, len - sizeof(*iface));
	window->slots[iface->slot] =
		(struct noted_interface){ iface->serial, window->page_number, copy };
	return 0;
}

static inline bool is_prepared_for(const struct window *window, const struct ipring_packet *packet,
				   size_t room)
{
	return room <= (size_t)(window->limit - window->cursor) &&
	       has_interface(window, packet->iface);
}

/* The process may be gone too. */
static int prepare_for_owned(struct window *window, const struct ipring_packet *packet,
			     struct noted_owner *noted, size_t room)
{
	size_t len = owner_copy_size(packet->owner);
	int err = prepare_for(window, packet, entry_size(len) + room);

	if (err)
		return err;
	noted->serial = packet->owner->serial;
	noted->page_number = window->page_number;
	noted->copy = owner_copy(begin_copy(window, ENTRY_OWNER, len), packet->owner);
	return 0;
}

static always_inline void append_frame(struct window *window, const struct ipring_packet *packet)
{
	if (unlikely(packet->wrapper_len))
		append_wrapper(window, packet);
	append(window, packet->frame, packet->frame_captured);
}

static __attribute__((noinline)) int
add_owned_packet(struct window *window, const struct ipring_packet *packet, enum entry_kind kind)
{
	size_t room = entry_size(sizeof(struct entry_owner) + entry_len_of(packet));
	struct noted_owner *noted;
	struct entry entry;

	if (unlikely(!window->owners))
		window->owners = calloc(NOTED_OWNERS, sizeof(*window->owners));
	if (!window->owners)
		return -ENOMEM;
	noted = &window->owners[packet->owner->serial % NOTED_OWNERS];
	if (unlikely(!is_prepared_for(window, packet, room) ||
		     noted->serial != packet->owner->serial ||
		     noted->page_number != window->page_number)) {
		int err = prepare_for_owned(window, packet, noted, room);

		if (err)
			return err;
	}
	entry_of_packet(&entry, packet, kind, window->slots[packet->iface->slot].copy);
	entry.len += sizeof(struct entry_owner);
	entry.ownership = packet->from_owner ? FROM_OWNER : TO_OWNER;
	append_entry(window, &entry);
	append(window, &(struct entry_owner){ noted->copy, packet->connection },
	       sizeof(struct entry_owner));
	append_frame(window, packet);
	return 0;
}

int window_add_packet(struct window *window, const struct ipring_packet *packet,
		      enum entry_kind kind)
{
	size_t room = entry_size(entry_len_of(packet));
	struct entry entry;

	if (unlikely(packet->owner))
		return add_owned_packet(window, packet, kind);
	if (unlikely(!is_prepared_for(window, packet, room))) {
		int err = prepare_for(window, packet, room);

		if (err)
			return err;
	}
	entry_of_packet(&entry, packet, kind, window->slots[packet->iface->slot].copy);
	append_entry(window, &entry);
	append_frame(window, packet);
	return 0;
}

int window_add_drops(struct window *window, uint64_t time_ns, uint64_t count)
{
	const struct entry entry = { .time_ns = time_ns,
				     .len = sizeof(count),
				     .kind = ENTRY_DROPS };
	int err = make_room(window, entry_size(entry.len), time_ns);

	if (err)
		return err;
	append_entry(window, &entry);
	append(window, &count, sizeof(count));
	return 0;
}

void window_init(struct window *window, uint64_t span_ns, struct dumper *dumper)
{
	*window = (struct window){ .span_ns = span_ns, .pool = dumper->pool, .dumper = dumper };
	STAILQ_INIT(&window->pages);
}

void window_free(struct window *window)
{
	while (!STAILQ_EMPTY(&window->pages))
		drop_oldest(window);
	free(window->slots);
	free(window->owners);
}
