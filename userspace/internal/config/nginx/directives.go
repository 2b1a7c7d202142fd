package nginx

import "strings"

// A fate is what becomes of a directive.
type fate uint8

const (
	unknown fate = iota // it might be a guard, so what it covers answers 503
	carried
	tuning  // no client or upstream sees it
	builtIn // Cutwater has its own way, which the manual lists as a difference
	lost    // it is reported unless it is off, but it guards nothing
	guard   // as unknown, unless it is off
)

type rule struct {
	fate      fate
	arguments int // at least
}

var fates = tabulate(map[rule]string{
	{carried, 0}: `server location if break internal types least_conn ip_hash random`,
	{carried, 1}: `upstream geo listen server_name root alias index autoindex disable_symlinks default_type etag charset charset_types
		return limit_except allow deny satisfy auth_basic auth_basic_user_file auth_request limit_req limit_req_dry_run valid_referers
		limit_conn_dry_run
		client_max_body_size client_header_timeout keepalive_timeout gzip expires access_log hash
		set_real_ip_from real_ip_header real_ip_recursive server_name_in_redirect recursive_error_pages
		ssl ssl_certificate ssl_certificate_key ssl_protocols ssl_ciphers ssl_verify_client ssl_verify_depth ssl_client_certificate ssl_reject_handshake ssl_preread
		proxy_pass proxy_redirect proxy_cookie_path proxy_cookie_domain proxy_pass_request_headers proxy_pass_request_body proxy_method
		proxy_hide_header proxy_intercept_errors proxy_request_buffering proxy_next_upstream proxy_timeout proxy_protocol proxy_ssl
		proxy_connect_timeout proxy_read_timeout proxy_send_timeout
		proxy_ssl_verify proxy_ssl_trusted_certificate proxy_ssl_name proxy_ssl_server_name proxy_ssl_certificate proxy_ssl_certificate_key
		grpc_pass grpc_hide_header grpc_intercept_errors grpc_next_upstream grpc_connect_timeout grpc_read_timeout grpc_send_timeout
		grpc_ssl_verify grpc_ssl_trusted_certificate grpc_ssl_name grpc_ssl_server_name grpc_ssl_certificate grpc_ssl_certificate_key
		fastcgi_pass fastcgi_index fastcgi_hide_header fastcgi_intercept_errors fastcgi_request_buffering fastcgi_next_upstream
		fastcgi_connect_timeout fastcgi_read_timeout fastcgi_send_timeout`,
	{carried, 2}: `map set set_escape_uri rewrite try_files error_page add_header auth_request_set log_format limit_req_zone large_client_header_buffers
		limit_conn limit_conn_zone proxy_set_header grpc_set_header fastcgi_param`,

	{tuning, 0}: `user pid daemon master_process env load_module lock_file pcre_jit thread_pool timer_resolution working_directory events error_log
		worker_processes worker_priority worker_cpu_affinity worker_rlimit_nofile worker_rlimit_core worker_shutdown_timeout
		sendfile sendfile_max_chunk tcp_nopush tcp_nodelay aio aio_write directio directio_alignment read_ahead output_buffers postpone_output send_lowat
		connection_pool_size request_pool_size client_body_buffer_size client_header_buffer_size client_body_temp_path client_body_in_single_buffer
		types_hash_max_size types_hash_bucket_size server_names_hash_max_size server_names_hash_bucket_size
		variables_hash_max_size variables_hash_bucket_size map_hash_max_size map_hash_bucket_size
		open_file_cache open_file_cache_valid open_file_cache_min_uses open_file_cache_errors open_log_file_cache
		log_not_found log_subrequest rewrite_log uninitialized_variable_warn limit_req_log_level limit_conn_log_level
		gzip_buffers ssl_buffer_size zone preread_buffer_size http2_recv_buffer_size http2_chunk_size http2_body_preread_size
		proxy_buffers proxy_buffer_size proxy_busy_buffers_size proxy_temp_path proxy_max_temp_file_size proxy_temp_file_write_size
		proxy_headers_hash_max_size proxy_headers_hash_bucket_size proxy_socket_keepalive grpc_buffer_size grpc_socket_keepalive
		fastcgi_buffers fastcgi_buffer_size fastcgi_busy_buffers_size fastcgi_temp_path fastcgi_max_temp_file_size fastcgi_temp_file_write_size
		fastcgi_socket_keepalive uwsgi_temp_path scgi_temp_path`,
	// These do nothing without a directive that is reported.
	{tuning, 1}: `proxy_cache_path proxy_cache_key proxy_cache_valid proxy_cache_use_stale proxy_cache_bypass proxy_no_cache proxy_cache_lock
		proxy_cache_lock_age proxy_cache_lock_timeout proxy_cache_min_uses proxy_cache_methods proxy_cache_revalidate proxy_cache_background_update
		proxy_cache_convert_head fastcgi_cache_path fastcgi_cache_key fastcgi_cache_valid fastcgi_cache_use_stale fastcgi_cache_bypass fastcgi_no_cache
		fastcgi_cache_lock fastcgi_cache_min_uses fastcgi_cache_methods fastcgi_cache_revalidate fastcgi_cache_background_update
		limit_rate_after sub_filter_once sub_filter_types sub_filter_last_modified uwsgi_param scgi_param
		uwsgi_cache_path scgi_cache_path http3 quic_retry quic_gso quic_bpf quic_host_key`,

	{builtIn, 0}: `server_tokens absolute_redirect port_in_redirect msie_padding chunked_transfer_encoding if_modified_since max_ranges
		ignore_invalid_headers underscores_in_headers merge_slashes limit_req_status limit_conn_status
		autoindex_exact_size autoindex_localtime resolver resolver_timeout
		keepalive keepalive_requests keepalive_time keepalive_disable send_timeout client_body_timeout reset_timedout_connection
		lingering_close lingering_time lingering_timeout preread_timeout proxy_protocol_timeout proxy_half_close
		http2 http2_max_concurrent_streams http2_max_field_size http2_max_header_size http2_max_requests http2_idle_timeout http2_push_preload
		gzip_types gzip_comp_level gzip_min_length gzip_proxied gzip_vary gzip_disable gzip_http_version gzip_static
		brotli brotli_static brotli_types brotli_comp_level brotli_min_length
		ssl_session_cache ssl_session_timeout ssl_session_tickets ssl_session_ticket_key ssl_prefer_server_ciphers ssl_dhparam ssl_ecdh_curve
		ssl_stapling ssl_stapling_verify ssl_stapling_file ssl_stapling_responder ssl_trusted_certificate ssl_early_data ssl_handshake_timeout
		proxy_http_version proxy_buffering proxy_pass_header proxy_ignore_headers proxy_ignore_client_abort proxy_force_ranges
		proxy_next_upstream_tries proxy_next_upstream_timeout proxy_ssl_session_reuse proxy_ssl_protocols proxy_ssl_ciphers proxy_ssl_verify_depth
		grpc_pass_header grpc_next_upstream_tries grpc_next_upstream_timeout
		fastcgi_split_path_info fastcgi_buffering fastcgi_keep_conn fastcgi_pass_header fastcgi_ignore_headers fastcgi_ignore_client_abort`,

	{lost, 0}: `proxy_cache fastcgi_cache proxy_store slice limit_rate proxy_limit_rate sub_filter add_before_body add_after_body add_trailer
		gunzip mirror mirror_request_body http2_push uwsgi_cache scgi_cache userid mp4 flv autoindex_format source_charset override_charset
		proxy_bind ssl_conf_command`,
	{guard, 0}: `ssl_crl ssl_ocsp ssi modsecurity auth_jwt proxy_cookie_flags dav_methods`,
})

func tabulate(names map[rule]string) map[string]rule {
	table := map[string]rule{}
	for rule, list := range names {
		for name := range strings.FieldsSeq(list) {
			table[name] = rule
		}
	}
	return table
}
